//! A server on loopback that answers from a function, remembers its requests, and fails when told to.

use std::{
    collections::BTreeMap,
    io,
    net::TcpListener,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    thread,
    time::Duration,
};

use actix_web::{
    App, HttpRequest, HttpResponse, HttpServer,
    body::{BodySize, MessageBody},
    http::StatusCode,
    web::{self, Bytes},
};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tokio::sync::oneshot;
use url::{Url, form_urlencoded};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// `http://HOST:PORT`.
    pub origin: String,
    /// As it was sent.
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    /// The path's parts, decoded.
    pub fn parts(&self) -> Vec<String> {
        self.path.split('/').skip(1).map(|part| percent_decode_str(part).decode_utf8_lossy().into()).collect()
    }

    /// Empty where it is absent.
    pub fn param(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    /// Empty where it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn bearer(&self) -> &str {
        self.header("authorization").trim_start_matches("Bearer ")
    }

    /// The decoded path and query, which faults and counts are matched against.
    pub fn target(&self) -> String {
        let query: Vec<_> = self.query.iter().map(|(key, value)| format!("{key}={value}")).collect();
        format!("/{}?{}", self.parts().join("/"), query.join("&"))
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, body.to_string()).header("content-type", "application/json")
    }

    pub fn html(status: u16) -> Self {
        Self::new(status, "<html><body>Something went wrong</body></html>").header("content-type", "text/html")
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// This is the answer, and the request has no effect.
    Answer(Reply),
    /// The request has its effect, but this is the answer.
    AnswerAfterwards(Reply),
    /// The connection closes halfway through the body.
    Cut,
    /// No answer ever comes.
    Hang,
}

/// For a fault that does not pass.
pub const ALWAYS: usize = usize::MAX;

#[derive(Default)]
struct Log {
    requests: Vec<Request>,
    faults: Vec<(String, Fault, usize)>,
    unknown: Vec<String>,
    latency: Duration,
}

type Handler = dyn Fn(&Request) -> Option<Reply> + Send + Sync;

/// Stops when dropped, and fails the test if it was asked for a route that it does not have.
pub struct Server {
    url: Url,
    log: Arc<Mutex<Log>>,
    _stop: oneshot::Sender<()>,
}

impl Server {
    pub fn start(handler: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let (log, handler): (Arc<Mutex<Log>>, Arc<Handler>) = (Arc::default(), Arc::new(handler));
        let (stop, stopped) = oneshot::channel();
        let shared = log.clone();
        let app = move || {
            let (log, handler) = (shared.clone(), handler.clone());
            let answer = move |request, body| answer(log.clone(), handler.clone(), request, body);
            App::new().app_data(web::PayloadConfig::new(64 << 20)).default_service(web::to(answer))
        };
        let serve = move || {
            let server = HttpServer::new(app).workers(1).disable_signals().shutdown_timeout(0);
            server.shutdown_signal(async { drop(stopped.await) }).listen(listener).unwrap().run()
        };
        thread::spawn(move || actix_web::rt::System::new().block_on(async { serve().await }));
        Self { url, log, _stop: stop }
    }

    pub fn url(&self) -> Url {
        self.url.clone()
    }

    /// The next `times` requests whose [`Request::target`] holds `part` meet the fault.
    pub fn fail(&self, part: &str, fault: Fault, times: usize) {
        self.log.lock().unwrap().faults.push((part.into(), fault, times));
    }

    /// Every answer takes this long from now on.
    pub fn delay(&self, latency: Duration) {
        self.log.lock().unwrap().latency = latency;
    }

    pub fn heal(&self) {
        self.log.lock().unwrap().faults.clear();
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.log.lock().unwrap().requests)
    }

    /// How many of the requests that were not taken yet have `part` in their target.
    pub fn count(&self, part: &str) -> usize {
        self.log.lock().unwrap().requests.iter().filter(|request| request.target().contains(part)).count()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if !thread::panicking() {
            assert_eq!(self.log.lock().unwrap().unknown, [""; 0], "a fake was asked for routes that it does not have");
        }
    }
}

async fn answer(log: Arc<Mutex<Log>>, handler: Arc<Handler>, request: HttpRequest, body: Bytes) -> HttpResponse {
    let headers = request.headers().iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().to_owned()));
    let request = Request {
        method: request.method().to_string(),
        origin: format!("http://{}", request.app_config().local_addr()),
        path: request.uri().path().into(),
        query: form_urlencoded::parse(request.query_string().as_bytes()).into_owned().collect(),
        headers: headers.collect(),
        body: body.into(),
    };
    let target = request.target();
    let fault = {
        let mut log = log.lock().unwrap();
        log.requests.push(request.clone());
        log.faults.iter_mut().find(|(part, _, times)| *times > 0 && target.contains(part)).map(|(_, fault, times)| {
            *times -= 1;
            fault.clone()
        })
    };
    let latency = log.lock().unwrap().latency;
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    let handle = || {
        handler(&request).unwrap_or_else(|| {
            log.lock().unwrap().unknown.push(format!("{} {target}", request.method));
            Reply::new(501, "no such route")
        })
    };
    let reply = match &fault {
        None | Some(Fault::Cut) => handle(),
        Some(Fault::Answer(reply)) => reply.clone(),
        Some(Fault::AnswerAfterwards(reply)) => {
            handle();
            reply.clone()
        }
        Some(Fault::Hang) => std::future::pending().await,
    };
    let mut response = HttpResponse::build(StatusCode::from_u16(reply.status).unwrap());
    for header in reply.headers {
        response.append_header(header);
    }
    match fault {
        Some(Fault::Cut) => response.body(Half { body: reply.body, polls: 0 }),
        _ => response.body(reply.body),
    }
}

/// Promises the whole body, sends half, and breaks.
struct Half {
    body: Vec<u8>,
    polls: u8,
}

impl MessageBody for Half {
    type Error = io::Error;

    fn size(&self) -> BodySize {
        BodySize::Sized(self.body.len() as u64)
    }

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>> {
        self.polls += 1;
        match self.polls {
            1 => Poll::Ready(Some(Ok(Bytes::copy_from_slice(&self.body[..self.body.len().div_ceil(2)])))),
            // A pause, in which the first half is written out.
            2 => {
                context.waker().wake_by_ref();
                Poll::Pending
            }
            _ => Poll::Ready(Some(Err(io::ErrorKind::ConnectionAborted.into()))),
        }
    }
}
