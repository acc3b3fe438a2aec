use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use serde_json::{Value, json};

use crate::history;

#[test]
fn an_agent_can_list_and_call_the_tools() {
    let flakescope = history::plain();
    let mut child = flakescope.command(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut lines) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let mut ask = |method: &str, params: Value| {
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params})).unwrap();
        let reply: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        if method == "initialize" {
            writeln!(input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).unwrap();
        }
        reply["result"].clone()
    };
    let hello =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    assert_eq!(ask("initialize", hello)["serverInfo"]["name"], "flakescope");
    let tools = ask("tools/list", json!({}))["tools"].as_array().unwrap().clone();
    assert!(tools.iter().all(|tool| tool["annotations"]["readOnlyHint"] == true));
    assert_eq!(
        tools.iter().find(|tool| tool["name"] == "health").unwrap()["inputSchema"]["required"],
        json!(["branch"])
    );

    let called = ask("tools/call", json!({"name": "runs", "arguments": {"dim": ["mode=1"], "limit": 2}}));
    let answer: Value = serde_json::from_str(called["content"][0]["text"].as_str().unwrap()).unwrap();
    assert_eq!(answer, flakescope.ask(&["report", "runs", "--dim", "mode=1", "--limit", "2"]));
    assert_eq!(called["content"][1]["text"], "There are 9 rows. Give offset=2 for the next.");
    assert_eq!(ask("tools/call", json!({"name": "test", "arguments": {"id": "x"}}))["isError"], true);
    drop(input);
    assert!(child.wait().unwrap().success());
}
