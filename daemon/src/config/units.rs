//! Sizes, times and names, as flags give them.

use bytesize::ByteSize;
use kiln_compile::MAX_RESULT_BYTES;
use kiln_proto::{MAX_GROUP_BYTES, MAX_INPUT_BYTES};
use kiln_store::Tenant;
use std::time::Duration;

pub fn size(text: &str) -> Result<u64, String> {
    let size = text.trim().parse::<ByteSize>().map_err(|_| "write a size such as 500MB or 10GiB")?;
    Ok(size.as_u64())
}

pub fn input_size(text: &str) -> Result<u64, String> {
    size_up_to(text, MAX_INPUT_BYTES)
}

pub fn artifact_size(text: &str) -> Result<u64, String> {
    size_up_to(text, MAX_RESULT_BYTES)
}

pub fn group_size(text: &str) -> Result<u64, String> {
    size_up_to(text, MAX_GROUP_BYTES)
}

fn size_up_to(text: &str, most: u64) -> Result<u64, String> {
    Some(size(text)?).filter(|size| *size <= most).ok_or_else(|| format!("the most is {}", ByteSize(most)))
}

/// Seconds, or a number with one of the units s, m, h and d.
pub fn seconds(text: &str) -> Result<Duration, String> {
    let units = [("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86400.0)];
    let with_unit = units.into_iter().find_map(|(unit, factor)| Some((text.strip_suffix(unit)?, factor)));
    let (number, factor) = with_unit.unwrap_or((text, 1.0));
    let seconds = number.parse::<f64>().ok().map(|number| number * factor);
    let seconds = seconds.filter(|seconds| *seconds > 0.0 && *seconds < 1e9).map(Duration::from_secs_f64);
    seconds.ok_or_else(|| "write a number of seconds above 0, or a time such as 10m, 12h or 30d".into())
}

pub fn tenant(text: &str) -> Result<Tenant, &'static str> {
    Tenant::named(text).ok_or("a tenant's name is 1 to 64 ASCII letters, digits, '-' and '_'")
}

pub fn tenant_size(text: &str) -> Result<(Tenant, u64), String> {
    let (name, bytes) = text.split_once('=').ok_or("write TENANT=SIZE, such as vision=50GiB")?;
    Ok((tenant(name.trim())?, size(bytes)?))
}
