//! The flags of `list` and `evict` that choose entries.

use kiln::v1;
use std::time::SystemTime;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// What the token of this name wrote
    #[arg(long, value_name = "NAME")]
    writer: Option<String>,

    /// What is in this namespace
    #[arg(long, value_name = "NAME", value_parser = not_empty)]
    namespace: Option<String>,

    /// Artifacts for this target, or this family
    #[arg(long, short, value_parser = target)]
    target: Option<String>,

    /// What was made since then: a time ago, such as 2h or 7d, or 2030-01-31 or 2030-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<f64>,

    /// What was made before then
    #[arg(long, value_name = "TIME", value_parser = time)]
    before: Option<f64>,

    /// Another tenant's entries, or with '*' all tenants' [default: yours; with --writer, all that you govern]
    #[arg(long, value_parser = not_empty)]
    tenant: Option<String>,
}

impl From<Filter> for v1::Filter {
    fn from(Filter { writer, namespace, target, since, before, tenant }: Filter) -> v1::Filter {
        let [namespace, target, tenant] = [namespace, target, tenant].map(Option::unwrap_or_default);
        v1::Filter { writer, namespace, target, since, before, tenant }
    }
}

/// A variable that was not set must not widen an eviction.
pub fn not_empty(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("it is empty") } else { Ok(text.into()) }
}

/// `native` is this machine's.
fn target(text: &str) -> Result<String, kiln_proto::BadRequest> {
    text.parse::<kiln::Family>()
        .map(|family| family.to_string())
        .or_else(|_| Ok(kiln::Target::parse_here(text)?.to_string()))
}

/// In seconds since 1970. A date or time without an offset is in UTC.
fn time(text: &str) -> Result<f64, &'static str> {
    let text = text.trim();
    if let Some(seconds) =
        text.trim_start_matches('@').parse::<f64>().ok().filter(|seconds| (1e9..1e11).contains(seconds))
    {
        return Ok(seconds);
    }
    // `M` is months, and `m` minutes.
    let units: String = text.chars().map(|c| if c == 'M' { c } else { c.to_ascii_lowercase() }).collect();
    let ago = || SystemTime::now().checked_sub(humantime::parse_duration(&units).ok()?);
    let at = || {
        let parse = |text: &str| chrono::DateTime::parse_from_rfc3339(text).ok().map(SystemTime::from);
        ["", "Z", ":00Z", "T00:00:00Z"].iter().find_map(|rest| parse(&format!("{text}{rest}")))
    };
    let time = at()
        .or_else(ago)
        .ok_or("write a time ago, such as 2h or 7d, or 2030-01-31 or 2030-01-31T12:00:00Z")?;
    Ok(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `date -u -d 2030-01-31 +%s` prints this.
    #[test]
    fn a_time_may_be_written_in_several_ways() {
        for text in [
            "2030-01-31",
            "2030-01-31T00:00",
            "2030-01-31 00:00:00",
            "2030-01-31t02:00:00+02:00",
            "@1896048000",
        ] {
            assert_eq!(time(text), Ok(1_896_048_000.0), "{text}");
        }
        assert!((time("1h").unwrap() - time("2D").unwrap() - 47.0 * 3600.0).abs() < 600.0);
        assert!(time("6M").unwrap() < time("100d").unwrap());
        assert!(["", "7", "yesterday", "2030-13-01"].iter().all(|text| time(text).is_err()));
    }
}
