//! What the servers' replies mean. Most failures come inside HTTP 200, in several shapes.
//!
//! Only exact status words prove a commit. Free text chooses between retrying and stopping.

use serde_json::Value;

use super::http::Answer;

const BAD_ROWS: [&str; 2] = ["too many filtered rows", "data_quality_error"];
const NO_ACCESS: [&str; 3] = ["access denied", "unauthorized", "no valid basic authorization"];
const LASTING: [&str; 10] = [
    "unknown data format",
    "label format error",
    "exceed the max size",
    "exceeds the max size",
    "exceed be's conf",
    "100-continue",
    "unknown table",
    "unknown database",
    "unknown column",
    "duplicate column",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum LabelState {
    Visible,
    Committed,
    Open,
    Aborted,
    /// It never began, or has been forgotten.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// This request committed.
    Loaded {
        is_visible: bool,
    },
    /// An earlier one has the label. The reply may not say how that one stands.
    LabelTaken(Option<LabelState>),
    BadRows,
    Lasting,
    Inconclusive,
}

impl Answer {
    pub fn verdict(&self, label: &str) -> Verdict {
        let is_about_us =
            self.http == 200 && self.json["Label"].as_str().is_none_or(|named| named == label);
        let is_final = self.json["TwoPhaseCommit"] != "true";
        match self.json["Status"].as_str().filter(|_| is_about_us && is_final) {
            Some("Success") => Verdict::Loaded { is_visible: true },
            Some("Publish Timeout") => Verdict::Loaded { is_visible: false },
            Some("Label Already Exists") => {
                Verdict::LabelTaken(match self.json["ExistingJobStatus"].as_str() {
                    Some("FINISHED") => Some(LabelState::Committed),
                    Some("RUNNING" | "PRECOMMITTED") => Some(LabelState::Open),
                    _ => None,
                })
            }
            Some("Fail") if self.mentions(&BAD_ROWS) => Verdict::BadRows,
            _ if self.denies_access() || self.mentions(&LASTING) => Verdict::Lasting,
            _ if matches!(self.http, 301..=303 | 404 | 405 | 413) => Verdict::Lasting,
            _ => Verdict::Inconclusive,
        }
    }

    /// The reply to `get_load_state`, whose errors can stand where the state should.
    pub fn label_state(&self) -> Option<LabelState> {
        let word = self.json["state"].as_str().or(self.json["data"].as_str());
        Some(match word.filter(|_| self.http == 200)? {
            "VISIBLE" => LabelState::Visible,
            "COMMITTED" => LabelState::Committed,
            "PREPARE" | "PRECOMMITTED" | "PREPARED" => LabelState::Open,
            "ABORTED" => LabelState::Aborted,
            "UNKNOWN" => LabelState::Unknown,
            _ => return None,
        })
    }

    /// The reply to `_schema`.
    pub fn column_names(&self) -> Option<Vec<String>> {
        let columns = self.json["data"]["properties"].as_array().filter(|all| !all.is_empty())?;
        columns.iter().map(|column| column["name"].as_str().map(str::to_owned)).collect()
    }

    pub fn denies_access(&self) -> bool {
        matches!(self.http, 401 | 403) || self.json["code"] == 401 || self.mentions(&NO_ACCESS)
    }

    pub fn count(&self, field: &str) -> Option<u64> {
        self.json[field].as_u64()
    }

    /// Everything that the server said of a failure. It may hold a secret.
    pub fn complaint(&self) -> String {
        let text = |key: &str| self.json[key].as_str().filter(|text| !text.is_empty());
        let mut parts: Vec<_> =
            (self.http != 200).then(|| format!("HTTP {}", self.http)).into_iter().collect();
        let fields = ["Status", "status", "Message", "msg", "data"];
        parts.extend(fields.into_iter().filter_map(text).map(str::to_owned));
        let words = match self.json {
            _ if !parts.is_empty() => parts.join(": "),
            Value::Null => "the reply is not JSON".to_owned(),
            _ => "the reply has no status".to_owned(),
        };
        text("ErrorURL").map_or(words.clone(), |url| format!("{words}; ErrorURL {url}"))
    }

    fn mentions(&self, phrases: &[&str]) -> bool {
        let complaint = self.complaint().to_lowercase();
        phrases.iter().any(|phrase| complaint.contains(phrase))
    }
}
