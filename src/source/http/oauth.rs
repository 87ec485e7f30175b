//! Getting tokens from an OAuth 2.0 token endpoint, by each of its grants.

use std::time::Duration;

use reqwest::Method;
use serde_json::Value;

use super::{Api, Call, Fixed, Renewing, Server, Verdict, auth::Token};
use crate::{
    domain::{Error, Result, Secret},
    runtime::network::Endpoint,
};

const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

pub struct TokenEndpoint {
    api: Api,
}

impl TokenEndpoint {
    /// `client` is how the client signs in, beside the form, and names the settings to check if it is refused.
    pub fn new(of: &Server, url: Endpoint, client: Fixed) -> Result<Self> {
        let api = Api::new(Server { base: url, rate: None, ..of.clone() }, client)?;
        // OAuth refuses a grant with 400.
        Ok(Self { api: api.judged_by(|reply| (reply.status == 400).then_some(Verdict::Accept)) })
    }

    /// By the refresh-token grant or, with no such token, by client credentials. `more` is the rest of the form.
    pub fn tokens(self, mut refresh_token: Option<Secret>, more: Vec<(&'static str, String)>) -> Renewing {
        self.renewing(move |endpoint| {
            let mut form = match &refresh_token {
                Some(token) => vec![("grant_type", "refresh_token"), ("refresh_token", token.expose())],
                None => vec![("grant_type", "client_credentials")],
            };
            form.extend(more.iter().map(|(name, value)| (*name, value.as_str())));
            let token = endpoint.ask(&form)?;
            if let (Some(old), Some(new)) = (&mut refresh_token, token.reply["refresh_token"].as_str())
                && old.expose() != new
            {
                tracing::warn!(
                    "the server replaced the refresh token, so the configured one may not work for the next run"
                );
                *old = Secret::new(new);
            }
            Ok(token)
        })
    }

    /// By the JWT-bearer grant, with a fresh assertion from `sign` for each token.
    pub fn tokens_by_jwt(self, mut sign: impl FnMut() -> Result<Secret> + 'static) -> Renewing {
        self.renewing(move |endpoint| endpoint.ask(&[("grant_type", JWT_BEARER), ("assertion", sign()?.expose())]))
    }

    fn renewing(mut self, mut fetch: impl FnMut(&mut Self) -> Result<Token> + 'static) -> Renewing {
        Renewing::new(self.api.auth.setting().to_owned(), move || fetch(&mut self))
    }

    fn ask(&mut self, form: &[(&str, &str)]) -> Result<Token> {
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let call = Call { body: Some(body), ..Call::new(Method::POST, self.api.server.base.0.clone()) }
            .header("Content-Type", "application/x-www-form-urlencoded")
            .header("Accept", "application/json");
        let (answer, reply): (_, Value) = self.api.send_checked(&call, |answer| match answer.json() {
            Err(_) if answer.status == 200 => Err(Error::transient("the token endpoint's reply is not JSON")),
            reply => Ok(reply.unwrap_or_default()),
        })?;
        // Registered at once, so that no message can show them.
        let [token, ..] = ["access_token", "refresh_token", "id_token"].map(|key| reply[key].as_str().map(Secret::new));
        let value = token.ok_or_else(|| {
            Error::config(format!("{} gave no token: {}", self.api.server.name, answer.describe()))
                .with_remedy(format!("check {}", self.api.auth.setting()))
        })?;
        let seconds = reply["expires_in"].as_f64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
        Ok(Token { value, lifetime: seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()), reply })
    }
}
