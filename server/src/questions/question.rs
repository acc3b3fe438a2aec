//! Makes a question of a function. Its arguments say what it takes, and its result what it answers with.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use service::{Result, queries::Views};
use utoipa::{IntoParams, ToSchema, openapi::path::Parameter};

use super::{
    Answer, Params, Schemas,
    answer::One,
    describe,
    params::{max_length, may_be_empty},
    reference_to,
};

type Ask = Box<dyn Fn(Arc<Views>, Params) -> BoxFuture<'static, Result<Answer>> + Send + Sync>;

pub(crate) struct Question {
    /// Of its operation and of its tool.
    pub(crate) name: &'static str,
    /// Below `/api/v1`.
    pub(crate) path: &'static str,
    pub(crate) about: &'static str,
    pub(crate) schema: fn(&mut Schemas) -> Value,
    parameters: Vec<Parameter>,
    ask: Ask,
}

/// A function of the [`Views`] and of some groups of parameters.
pub(super) trait Handler<Groups> {
    fn into_question(self, name: &'static str, path: &'static str, about: &'static str) -> Question;
}

macro_rules! handler {
    ($($group:ident),*) => {
        impl<F, Reply, T: ToSchema, const IS_LIST: bool, $($group: IntoParams + DeserializeOwned),*> Handler<($($group,)*)> for F
        where
            F: Fn(Arc<Views>, $($group),*) -> Reply + Send + Sync + 'static,
            Reply: Future<Output = Result<One<T, IS_LIST>>> + Send + 'static,
        {
            fn into_question(self, name: &'static str, path: &'static str, about: &'static str) -> Question {
                let ask: Ask = Box::new(move |views, params| {
                    let reply = (|| Result::<_>::Ok(self(views, $(params.parse::<$group>()?),*)))();
                    Box::pin(async move { Ok(reply?.await?.0) })
                });
                let list = |schemas: &mut Schemas| json!({"type": "array", "items": reference_to::<T>(schemas)});
                let schema = if IS_LIST { list } else { reference_to::<T> };
                Question { name, path, about, schema, parameters: distinct([$(describe::<$group>()),*].concat()), ask }
            }
        }
    };
}

handler!(A);
handler!(A, B);
handler!(A, B, C);

/// Where two groups have a parameter, the first describes it.
fn distinct(mut all: Vec<Parameter>) -> Vec<Parameter> {
    let mut seen = std::collections::HashSet::new();
    all.retain(|parameter| seen.insert(parameter.name.clone()));
    all
}

impl Question {
    pub(crate) async fn ask(&self, views: Arc<Views>, params: Params) -> Result<Answer> {
        params.check_names(&self.parameters)?;
        params.check_text()?;
        let ask = |project: Option<String>| (self.ask)(views.clone(), params.clone().or("project", project.as_deref()));
        // What can be filtered by lists the projects, so it must not need one.
        views.in_project(params.get("project"), self.takes("id") || self.name == "filters", ask).await
    }

    pub(crate) fn takes(&self, name: &str) -> bool {
        self.parameters.iter().any(|parameter| parameter.name == name)
    }

    /// Each one's name, whether it is required, and its JSON Schema.
    pub(crate) fn parameters(&self, max_days: u32) -> impl Iterator<Item = (&str, bool, Value)> {
        self.parameters.iter().map(move |parameter| {
            let (name, mut schema) = (parameter.name.as_str(), without_null(json!(parameter.schema)));
            schema["description"] = json!(parameter.description);
            if name == "days" {
                schema["maximum"] = max_days.into();
            } else if schema["type"] == "string" && schema["enum"].is_null() && schema["pattern"].is_null() {
                (schema["minLength"], schema["maxLength"]) =
                    (usize::from(!may_be_empty(name)).into(), max_length(name).into());
            }
            (name, parameter.required == utoipa::openapi::Required::True, schema)
        })
    }
}

/// utoipa describes an `Option` as "this or null". A parameter that is not wanted is left out, and is never null.
fn without_null(mut schema: Value) -> Value {
    if let Some([kind, _]) = schema["type"].as_array().map(Vec::as_slice) {
        schema["type"] = kind.clone();
    }
    match schema["oneOf"].as_array().map(Vec::as_slice) {
        Some([null, rest] | [rest, null]) if null["type"] == "null" => rest.clone(),
        _ => schema,
    }
}
