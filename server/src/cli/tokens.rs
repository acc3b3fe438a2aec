//! `flakescope token`.

use std::num::NonZeroU16;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use remote::Method;
use service::access::{Caller, Credentials, NewToken, Role, Token, TokenRequest};
use strum::VariantNames;

use super::output::{
    Cell,
    Column::{Text, Wide},
    Exit, Format, Table,
};
use crate::{backend::Backend, questions::Params};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope token create ci-shop --role uploader --project shop
  flakescope token list
  flakescope token revoke ci-shop";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a token and print it, this once. With --project it is for that project alone
    #[command(after_help = EXAMPLES)]
    Create {
        /// What it does is recorded under this name
        name: String,
        #[arg(long, value_parser = PossibleValuesParser::new(Role::VARIANTS).try_map(|name| name.parse::<Role>()))]
        role: Role,
        /// After how many days it expires [default: never]
        #[arg(long, value_name = "N")]
        days: Option<NonZeroU16>,
    },
    /// Print the tokens' names and roles
    #[command(after_help = EXAMPLES)]
    List,
    /// End a token at once, on every replica
    #[command(after_help = EXAMPLES)]
    Revoke { name: String },
}

impl Command {
    pub(super) async fn run(
        self,
        backend: &Backend,
        credentials: &Credentials,
        project: Option<&str>,
        format: Format,
    ) -> Result<Exit> {
        let (caller, none) = (Caller::at_the_database(), Params::default());
        match self {
            Self::Create { name, role, days } => {
                let request = TokenRequest { name, role, project: project.map(Into::into), days };
                let made: NewToken = match backend.server() {
                    Some(server) => server.post("/tokens", &none, &request).await?,
                    None => {
                        credentials.0.create().await?;
                        credentials.create_token(&caller, request).await?
                    }
                };
                format.print_done(&made, &made.secret)
            }
            Self::List => {
                let tokens: Vec<Token> = match backend.server() {
                    Some(server) => server.get("/tokens", &none).await?,
                    None => credentials.tokens(&caller).await?,
                };
                format.print_rows(&tokens, || table(&tokens)).map(|()| Exit::Yes)
            }
            Self::Revoke { name } => {
                let token: Token = match backend.server() {
                    Some(server) => {
                        server.json(&server.request(Method::DELETE, "/tokens", &none.with("name", name))).await?
                    }
                    None => credentials.revoke_token(&caller, &name).await?,
                };
                format.print_done(&token, &format!("Revoked {}.", token.name))
            }
        }
    }
}

fn table(tokens: &[Token]) -> Table {
    let cells = |Token { name, role, project, created_by, expires, .. }: &Token| {
        let (project, expires) = (project.as_deref().unwrap_or("(all)"), expires.map(|time| time.date_naive()));
        [Cell::plain(name), Cell::plain(role), Cell::plain(project), Cell::optional(expires), Cell::plain(created_by)]
    };
    Table::new(
        [Text("Name"), Text("Role"), Text("Project"), Text("Expires"), Wide("Made by")],
        tokens.iter().map(cells),
    )
    .note(tokens.is_empty().then(|| "There is no named token.".to_owned()))
}
