//! The status page: one file with its style, its script and its first data.

use base64::{Engine, engine::general_purpose::STANDARD};
use ring::digest::{SHA256, digest};
use serde_json::Value;

const BODY: &str = include_str!("page/body.html");
const STYLE: &str = include_str!("page/style.css");
const SCRIPT: &str = concat!(
    "\"use strict\";\n",
    include_str!("page/elements.js"),
    include_str!("page/units.js"),
    include_str!("page/summary.js"),
    include_str!("page/chart.js"),
    include_str!("page/tables.js"),
    include_str!("page/compiles.js"),
    include_str!("page/refresh.js"),
);

pub fn html(status: &Value) -> String {
    // JSON has `<` only in strings, where this means the same and cannot end the element.
    let data = status.to_string().replace('<', "\\u003c");
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>kiln</title>\n<link rel=\"icon\" href=\"data:,\">\n<style>{STYLE}</style>\n{BODY}\
         <script id=\"data\" type=\"application/json\">{data}</script>\n<script>{SCRIPT}</script>\n</html>\n"
    )
}

/// The content security policy: only that script and style apply, and nothing comes from elsewhere.
pub fn policy() -> String {
    let [script, style] = [SCRIPT, STYLE].map(|text| STANDARD.encode(digest(&SHA256, text.as_bytes())));
    format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
}
