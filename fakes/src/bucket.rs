//! A bucket called `ci-logs`, behind both Google's JSON API and S3's.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use url::form_urlencoded;

use crate::{
    files::gzip,
    http::{Reply, Request, Server},
    keys,
};

pub const NAME: &str = "ci-logs";
/// The S3 access key that a private bucket accepts.
pub const ACCESS_KEY: &str = "reader";
const ACCESS_TOKEN: &str = "granted-token";

#[derive(Clone, Default)]
struct Object {
    content: Vec<u8>,
    /// Stored with `Content-Encoding: gzip`.
    is_packed: bool,
    link: Option<String>,
}

struct State {
    objects: BTreeMap<String, Object>,
    page_size: usize,
    is_private: bool,
}

pub struct Bucket {
    pub server: Server,
    state: Arc<Mutex<State>>,
}

impl Bucket {
    pub fn start(page_size: usize) -> Self {
        let state = Arc::new(Mutex::new(State { objects: BTreeMap::new(), page_size, is_private: false }));
        let shared = state.clone();
        Self { server: Server::start(move |request| shared.lock().unwrap().answer(request)), state }
    }

    pub fn put(&self, name: &str, content: impl Into<Vec<u8>>) {
        self.insert(name, Object { content: content.into(), ..Object::default() });
    }

    pub fn put_packed(&self, name: &str, content: impl Into<Vec<u8>>) {
        self.insert(name, Object { content: content.into(), is_packed: true, link: None });
    }

    /// One of Prow's link files, with its target in the metadata too.
    pub fn put_link(&self, name: &str, target: &str) {
        self.insert(name, Object { content: target.into(), is_packed: false, link: Some(target.into()) });
    }

    /// A finished periodic of `acme/shop` on `main`. Without a `result`, it has no `finished.json`.
    pub fn put_build(&self, folder: &str, started: i64, result: Option<&str>, report: Option<&str>) {
        let about = json!({"timestamp": started, "repos": {"acme/shop": "main"}, "repo-commit": "c".repeat(40)});
        self.put(&format!("{folder}/started.json"), about.to_string());
        if let Some(report) = report {
            self.put(&format!("{folder}/artifacts/junit_01.xml"), report);
        }
        if let Some(result) = result {
            let end = json!({"timestamp": started + 600, "passed": result == "SUCCESS", "result": result});
            self.put(&format!("{folder}/finished.json"), end.to_string());
        }
    }

    pub fn make_private(&self) {
        self.state.lock().unwrap().is_private = true;
    }

    /// The content of a credentials file whose account may read the bucket.
    pub fn service_account(&self) -> String {
        let token_uri = self.server.url().join("token").unwrap();
        let key = keys::private_key_pem();
        json!({"type": "service_account", "client_email": "reader@example.test", "private_key": key, "token_uri": token_uri}).to_string()
    }

    fn insert(&self, name: &str, object: Object) {
        self.state.lock().unwrap().objects.insert(name.into(), object);
    }
}

/// The id that Prow would give a build that starts at these Unix seconds.
pub fn snowflake(seconds: i64) -> i64 {
    (seconds * 1000 - 1_288_834_974_657) << 22
}

#[derive(Default)]
struct Page<'a> {
    objects: Vec<(&'a String, &'a Object)>,
    folders: Vec<&'a str>,
    next: Option<&'a String>,
}

impl State {
    fn answer(&self, request: &Request) -> Option<Reply> {
        let parts = request.parts();
        let google_error =
            |code: u16, message: &str| Reply::json(code, &json!({"error": {"code": code, "message": message}}));
        let s3_error =
            |code: u16, message: &str| Reply::new(code, format!("<Error><Message>{message}</Message></Error>"));
        let is_signed =
            request.param("X-Amz-Credential").starts_with(ACCESS_KEY) && !request.param("X-Amz-Signature").is_empty();
        Some(match parts.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["token"] => {
                let form: BTreeMap<_, _> = form_urlencoded::parse(&request.body).collect();
                let is_known = form.get("assertion").is_some_and(|token| keys::verified_claims(token).is_some());
                if is_known { grant() } else { Reply::json(400, &json!({"error": "invalid_grant"})) }
            }
            ["computeMetadata", .., "token"] if request.header("metadata-flavor") == "Google" => grant(),
            ["storage", "v1", "b", bucket, ..] if bucket != NAME => {
                google_error(404, "The specified bucket does not exist.")
            }
            ["storage", ..] if self.is_private && request.bearer() != ACCESS_TOKEN => {
                google_error(401, "Anonymous caller does not have storage.objects.list access.")
            }
            ["storage", "v1", "b", _, "o"] => self.list_for_google(request),
            ["storage", "v1", "b", _, "o", name] if request.param("alt") == "media" => {
                self.read_from_google(name, request).unwrap_or_else(|| google_error(404, "No such object."))
            }
            [NAME, ..] if self.is_private && !is_signed => s3_error(403, "Access Denied"),
            [NAME, ""] if request.param("list-type") == "2" => self.list_for_s3(request),
            [NAME, ref name @ ..] => {
                self.read(&name.join("/"), request).unwrap_or_else(|| s3_error(404, "No such key"))
            }
            _ => return None,
        })
    }

    fn page(&self, request: &Request, from: &str, glob: &str) -> Page<'_> {
        let (prefix, is_shallow, mut page) =
            (request.param("prefix"), request.param("delimiter") == "/", Page::default());
        let globs = expand(glob);
        let names = self.objects.range(from.max(prefix).to_owned()..).take_while(|(name, _)| name.starts_with(prefix));
        for (name, object) in names.filter(|(name, _)| glob.is_empty() || globs.iter().any(|glob| matches(glob, name)))
        {
            let folder = name[prefix.len()..].find('/').filter(|_| is_shallow).map(|end| &name[..=prefix.len() + end]);
            if folder.is_some() && folder == page.folders.last().copied() {
                continue;
            }
            if page.objects.len() + page.folders.len() == self.page_size {
                page.next = Some(name);
                break;
            }
            match folder {
                Some(folder) => page.folders.push(folder),
                None => page.objects.push((name, object)),
            }
        }
        page
    }

    fn list_for_google(&self, request: &Request) -> Reply {
        let from = request.param("startOffset").max(request.param("pageToken"));
        let Page { objects, folders, next } = self.page(request, from, request.param("matchGlob"));
        let item = |(name, object): &(&String, &Object)| {
            let mut item = json!({"name": name, "size": object.stored().len().to_string()});
            if let Some(link) = &object.link {
                item["metadata"] = json!({"x-goog-meta-link": link});
            }
            item
        };
        let mut page =
            json!({"items": objects.iter().map(item).collect::<Value>(), "prefixes": folders, "nextPageToken": next});
        page.as_object_mut().unwrap().retain(|_, value| !value.is_null() && *value != json!([]));
        Reply::json(200, &page)
    }

    fn list_for_s3(&self, request: &Request) -> Reply {
        let after = format!("{}\0", request.param("start-after"));
        let Page { objects, folders, next } =
            self.page(request, after.as_str().max(request.param("continuation-token")), "");
        let mut xml = String::from(r#"<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">"#);
        xml.extend(
            objects
                .iter()
                .map(|(name, o)| format!("<Contents><Key>{name}</Key><Size>{}</Size></Contents>", o.stored().len())),
        );
        xml.extend(folders.iter().map(|folder| format!("<CommonPrefixes><Prefix>{folder}</Prefix></CommonPrefixes>")));
        xml.extend(next.map(|next| format!("<NextContinuationToken>{next}</NextContinuationToken>")));
        Reply::new(200, format!("{xml}<IsTruncated>{}</IsTruncated></ListBucketResult>", next.is_some()))
    }

    /// Google unpacks a packed object for a client that does not accept gzip, and then ignores a range. S3 does not.
    fn read_from_google(&self, name: &str, request: &Request) -> Option<Reply> {
        let object = self.objects.get(name)?;
        if object.is_packed && !request.header("accept-encoding").contains("gzip") {
            return Some(Reply::new(200, object.content.clone()));
        }
        self.read(name, request)
    }

    fn read(&self, name: &str, request: &Request) -> Option<Reply> {
        let object = self.objects.get(name)?;
        let stored = object.stored();
        let reply = match request.header("range").strip_prefix("bytes=-").map(str::parse::<usize>) {
            Some(count) => Reply::new(206, &stored[stored.len().saturating_sub(count.unwrap())..]),
            None => Reply::new(200, stored),
        };
        Some(if object.is_packed { reply.header("content-encoding", "gzip") } else { reply })
    }
}

impl Object {
    fn stored(&self) -> Vec<u8> {
        if self.is_packed { gzip(&self.content) } else { self.content.clone() }
    }
}

fn grant() -> Reply {
    Reply::json(200, &json!({"access_token": ACCESS_TOKEN, "expires_in": 3600, "token_type": "Bearer"}))
}

/// One glob for each choice in `{a,b}`.
fn expand(glob: &str) -> Vec<String> {
    let Some((before, (choices, after))) =
        glob.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return vec![glob.into()];
    };
    choices.split(',').map(|choice| format!("{before}{choice}{after}")).collect()
}

fn matches(glob: &str, name: &str) -> bool {
    let Some((literal, rest)) = glob.split_once('*') else { return glob == name };
    let Some(name) = name.strip_prefix(literal) else { return false };
    let reach = if rest.starts_with('*') { name.len() } else { name.find('/').unwrap_or(name.len()) };
    (0..=reach).any(|skip| name.get(skip..).is_some_and(|name| matches(rest.trim_start_matches('*'), name)))
}
