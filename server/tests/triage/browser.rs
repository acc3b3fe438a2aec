//! Runs `../browser/triage.test.js` in Chromium, before and after a restart.

use fakes::postgres::Database;

use crate::{
    provider::Provider,
    shop::{PAYS, Shop},
    support::{Browser, Flakescope, eventually, free_port},
};

#[test]
fn two_people_take_a_cause_from_new_to_confirmed() {
    let (Some(browser), Some(provider)) = (Browser::find(), Provider::start()) else { return };
    ["taker", "helper"].iter().for_each(|subject| provider.enrol(subject, &["acme/payments"]));
    for database in Database::both() {
        let (shop, port) = (
            Shop::new(Flakescope::new().env("FLAKESCOPE_DB", &database.address).env("OIDC_SECRET", "secret")),
            free_port(),
        );
        shop.write("flakescope.toml", provider.config(port, ""));
        let (fix, folder) = (shop.next_commit(), shop.path("").display().to_string());
        let run = |part: &str, url: &str| {
            browser.run("triage.test.js", &[("PART", part), ("SERVER_URL", url), ("FIX", &fix), ("FOLDER", &folder)]);
        };
        let server = shop.listen_at("serve", port);
        run("claim", &server.url);
        shop.add_green(8);
        eventually("the fix is confirmed", || (shop.ask(&["activity"])[0]["action"] == "confirm").then_some(()));
        drop(server);
        run("confirm", &shop.listen_at("serve", port).url);
        assert_eq!(shop.cause(PAYS)["taken_by"], "taker@shop.test");
    }
}
