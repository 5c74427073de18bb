//! Requests to a cluster: failover between frontends, and redirects followed by hand.
//!
//! Doris puts the password in its `Location` header, so no message here quotes that header.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::{HeaderMap, Request, Response, Uri, header};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, DefaultConnector};
use ureq::{Agent, Body, SendBody};

use super::early_reply::ReadEarlyReplies;
use super::{SettingError, StreamLoad};
use crate::flush::SinkError;

const MAX_REDIRECTS: usize = 5;
const MAX_REPLY_BYTES: u64 = 16 << 20;
/// A body sent to a frontend that is about to redirect can get the connection reset. Only a proxy
/// that swallows `Expect` makes us wait this long.
const AWAIT_CONTINUE: Duration = Duration::from_secs(10);
const QUERY_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Client {
    agent: Agent,
    frontends: Vec<String>,
    /// The frontend to try first.
    current: AtomicUsize,
    redirect_hosts: Vec<String>,
    password: String,
    /// The user and password in base64.
    login: String,
    load_timeout: Duration,
}

/// A final HTTP reply.
pub(super) struct Answer {
    pub http: u16,
    /// Null unless the body is JSON.
    pub json: Value,
    pub host: String,
    /// Whether all of a load's body may have gone out, without which it cannot commit.
    pub is_body_sent: bool,
}

impl Answer {
    /// A failure that proves nothing about the load.
    pub fn inconclusive(&self, cause: &str) -> SinkError {
        inconclusive(self.is_body_sent, format!("{}: {cause}", self.host))
    }
}

fn inconclusive(is_body_sent: bool, cause: String) -> SinkError {
    if is_body_sent { SinkError::OutcomeUnknown(cause) } else { SinkError::Unavailable(cause) }
}

impl Client {
    pub fn new(settings: &StreamLoad, load_timeout: Duration) -> Result<Self, SettingError> {
        let frontends: Vec<_> =
            settings.load_urls.iter().map(|url| frontend(url)).collect::<Result<_, _>>()?;
        if frontends.is_empty() {
            return Err(SettingError::new("loadUrl", "is required"));
        }
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let roots = settings.ca_file.as_deref().map_or(Ok(RootCerts::WebPki), authorities)?;
        let tls =
            TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(roots);
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            // A kept connection that has gone stale would look like a failed load.
            .max_idle_connections(0)
            .timeout_resolve(Some(settings.connect_timeout))
            .timeout_connect(Some(settings.connect_timeout))
            .timeout_await_100(Some(AWAIT_CONTINUE))
            .timeout_per_read(Some(load_timeout))
            .timeout_per_write(Some(load_timeout))
            .user_agent(concat!("forebay/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls.build());
        let connector = DefaultConnector::new().chain(ReadEarlyReplies);
        Ok(Self {
            agent: Agent::with_parts(config.build(), connector, DefaultResolver::default()),
            frontends,
            current: AtomicUsize::new(0),
            redirect_hosts: settings.redirect_hosts.clone(),
            password: settings.password.clone(),
            login: BASE64_STANDARD.encode(format!("{}:{}", settings.username, settings.password)),
            load_timeout,
        })
    }

    pub fn get(&self, path: &str) -> Result<Answer, SinkError> {
        self.fail_over(path, None)
    }

    pub fn put(&self, path: &str, headers: &HeaderMap, body: &[u8]) -> Result<Answer, SinkError> {
        self.fail_over(path, Some((headers, body)))
    }

    /// Has the next request start at another frontend.
    pub fn move_on(&self) {
        self.current.fetch_add(1, Relaxed);
    }

    /// Makes a server's words safe to log.
    pub fn redact(&self, text: &str) -> String {
        let secrets = [&self.login, &self.password, &percent_encode(&self.password)];
        let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
        secrets.fold(text.trim().to_owned(), |text, secret| text.replace(secret, "***"))
    }

    /// Tries each frontend once, for as long as nothing can have been loaded.
    fn fail_over(
        &self,
        path: &str,
        load: Option<(&HeaderMap, &[u8])>,
    ) -> Result<Answer, SinkError> {
        let mut causes = Vec::new();
        for _ in &self.frontends {
            let frontend = &self.frontends[self.current.load(Relaxed) % self.frontends.len()];
            match self.follow(format!("{frontend}{path}"), load) {
                Err(SinkError::Unavailable(cause)) => causes.push(cause),
                other => return other,
            }
            self.move_on();
        }
        Err(SinkError::Unavailable(causes.join("; ")))
    }

    fn follow(&self, url: String, load: Option<(&HeaderMap, &[u8])>) -> Result<Answer, SinkError> {
        let mut uri: Uri =
            url.parse().map_err(|error| SinkError::Refused(format!("{url}: {error}")))?;
        let mut is_body_sent = false;
        for _ in 0..=MAX_REDIRECTS {
            let host = uri.authority().map(ToString::to_string).unwrap_or_default();
            let mut unsent = load.map_or(&[][..], |(_, body)| body);
            let response = self.request(&uri, load, &mut unsent);
            is_body_sent |= load.is_some() && unsent.is_empty();
            let failed =
                |error: ureq::Error| match format!("{host}: {}", self.redact(&error.to_string())) {
                    cause if is_bad_certificate(&error) && !is_body_sent => SinkError::Refused(
                        format!("{cause}; `caFile` names the authority to trust"),
                    ),
                    cause => inconclusive(is_body_sent, cause),
                };
            let mut response = response.map_err(failed)?;
            let http = response.status().as_u16();
            if http >= 500 {
                return Err(inconclusive(is_body_sent, format!("{host}: HTTP {http}")));
            }
            if !matches!(http, 307 | 308) {
                let body = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec();
                let json = serde_json::from_str(&String::from_utf8_lossy(&body.map_err(failed)?));
                return Ok(Answer { http, json: json.unwrap_or_default(), host, is_body_sent });
            }
            let location = response.headers().get(header::LOCATION).map(|value| value.as_bytes());
            uri = self
                .redirect(&uri, &String::from_utf8_lossy(location.unwrap_or_default()))
                .map_err(|cause| SinkError::Refused(format!("{host} redirects to {cause}")))?;
        }
        Err(inconclusive(is_body_sent, format!("{url}: more than {MAX_REDIRECTS} redirects")))
    }

    fn request(
        &self,
        uri: &Uri,
        load: Option<(&HeaderMap, &[u8])>,
        body: &mut dyn Read,
    ) -> Result<Response<Body>, ureq::Error> {
        let request =
            Request::get(uri).header(header::AUTHORIZATION, format!("Basic {}", self.login));
        let Some((headers, whole)) = load else {
            let request = self.agent.configure_request(request.body(())?);
            let timeout = QUERY_TIMEOUT.min(self.load_timeout);
            return self.agent.run(request.timeout_global(Some(timeout)).build());
        };
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = request
            .method("PUT")
            .header(header::EXPECT, "100-continue")
            .header(header::CONTENT_LENGTH, whole.len());
        self.agent.run(request.body(SendBody::from_reader(body))?)
    }

    /// Where `location` leads, without its user and password, or why it must not be followed.
    fn redirect(&self, from: &Uri, location: &str) -> Result<Uri, String> {
        let unusable = || "an address that cannot be used".to_owned();
        let url = match (location.starts_with('/'), from.scheme().zip(from.authority())) {
            (true, Some((scheme, host))) => format!("{scheme}://{host}{location}"),
            _ => {
                // The password is not escaped, so it may hold `@`, `/` and `?`.
                let (scheme, rest) = location.split_once("://").ok_or_else(unusable)?;
                let path = rest.rfind("/api/").ok_or_else(unusable)?;
                format!("{scheme}://{}", &rest[rest[..path].rfind('@').map_or(0, |at| at + 1)..])
            }
        };
        let to: Uri = url.trim_end_matches('?').parse().map_err(|_| unusable())?;
        let host = to.host().filter(|_| is_web(&to)).ok_or_else(unusable)?;
        if from.scheme_str() == Some("https") && to.scheme_str() != Some("https") {
            return Err(format!("{host} over plain HTTP, which would expose the password"));
        }
        let is_listed = self.redirect_hosts.iter().any(|listed| listed.eq_ignore_ascii_case(host));
        if !is_listed && !self.redirect_hosts.is_empty() {
            return Err(format!("{host}, which is not in `redirectHosts`"));
        }
        Ok(to)
    }
}

fn is_web(uri: &Uri) -> bool {
    matches!(uri.scheme_str(), Some("http" | "https"))
}

/// A `loadUrl` with its scheme, and without a last `/`.
fn frontend(text: &str) -> Result<String, SettingError> {
    if text.contains('@') {
        return Err(SettingError::new(
            "loadUrl",
            "must hold no login; use `username` and `password`",
        ));
    }
    let text = text.trim().trim_end_matches('/');
    let url = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let is_usable = |uri: Uri| {
        let has_sound_port =
            uri.port_u16().is_some() || uri.authority().map(|all| all.as_str()) == uri.host();
        is_web(&uri) && has_sound_port && uri.host() != Some("") && !url.contains(['?', '#'])
    };
    if url.parse().is_ok_and(is_usable) {
        return Ok(url);
    }
    let shown = text.split('?').next().unwrap_or_default();
    Err(SettingError::new(
        "loadUrl",
        format!("`{shown}` is not `host:port` or an http or https URL"),
    ))
}

fn authorities(path: &Path) -> Result<RootCerts, SettingError> {
    let refuse =
        |cause: String| SettingError::new("caFile", format!("{}: {cause}", path.display()));
    let pem = std::fs::read(path).map_err(|error| refuse(error.to_string()))?;
    let mut certificates = Vec::new();
    for item in ureq::tls::parse_pem(&pem) {
        if let PemItem::Certificate(certificate) =
            item.map_err(|error| refuse(error.to_string()))?
        {
            certificates.push(certificate);
        }
    }
    if certificates.is_empty() {
        return Err(refuse("it holds no certificate in PEM".to_owned()));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}

fn is_bad_certificate(error: &ureq::Error) -> bool {
    let tls = match error {
        ureq::Error::Rustls(error) => Some(error),
        ureq::Error::Io(error) => error.get_ref().and_then(|inner| inner.downcast_ref()),
        _ => None,
    };
    matches!(tls, Some(rustls::Error::InvalidCertificate(_)))
}

pub(super) fn percent_encode(text: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}
