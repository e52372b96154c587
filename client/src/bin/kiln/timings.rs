//! Time and peak memory, by stage and by unit.

use crate::terminal;
use bytesize::ByteSize;
use kiln::v1::Stage;
use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    mem,
};

/// All parts of one stage of one unit.
#[derive(Clone, serde::Serialize)]
pub struct Timing {
    /// `None` for the whole module.
    unit: Option<u32>,
    functions: String,
    stage: String,
    seconds: f64,
    peak_bytes: u64,
    failed: bool,
}

/// One for each key, where the first with that key stood.
fn summed<K: Hash + Eq>(
    timings: impl IntoIterator<Item = Timing>,
    key: impl Fn(&Timing) -> K,
) -> Vec<Timing> {
    let (mut sums, mut places) = (Vec::<Timing>::new(), HashMap::new());
    for timing in timings {
        let place = *places.entry(key(&timing)).or_insert(sums.len());
        let Some(sum) = sums.get_mut(place) else {
            sums.push(timing);
            continue;
        };
        sum.seconds += timing.seconds;
        sum.peak_bytes = sum.peak_bytes.max(timing.peak_bytes);
        sum.failed |= timing.failed;
        if sum.functions.is_empty() {
            sum.functions = timing.functions;
        }
    }
    sums
}

impl Timing {
    pub fn of(stages: &[Stage]) -> Vec<Timing> {
        let (mut begun, mut last_peak) = (HashSet::new(), 0);
        let timing = |Stage { name, unit, functions, seconds, peak_bytes, failed, .. }| {
            // A stage that goes on after one inside it does not answer for that one's peak.
            let has_risen = mem::replace(&mut last_peak, peak_bytes) < peak_bytes;
            let peak_bytes = if begun.insert((unit, name.clone())) || has_risen { peak_bytes } else { 0 };
            Timing { unit, functions, stage: name, seconds, peak_bytes, failed }
        };
        summed(stages.iter().cloned().map(timing), |it| (it.unit, it.stage.clone()))
    }

    /// By stage, and where the module has units, by unit.
    pub fn tables(timings: &[Timing]) -> String {
        let sums = |key: fn(&Timing) -> String| summed(timings.iter().cloned(), key);
        let (stages, total) = (sums(|it| it.stage.clone()), sums(|_| String::new()));
        let rows =
            stages.iter().map(|it| it.row(it.stage.clone() + if it.failed { " (failed)" } else { "" }));
        let head = ["time", "peak memory", "stage"].map(String::from);
        let mut text = terminal::table(
            [head].into_iter().chain(rows).chain(total.iter().map(|it| it.row("total".into()))),
        );
        if timings.iter().any(|it| it.unit.is_some()) {
            let row = |unit: &[Timing]| {
                let slowest =
                    unit.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds)).expect("it has a stage");
                let sum = summed(unit.iter().cloned(), |_| ()).remove(0);
                let [time, memory, name] =
                    sum.row(sum.unit.map_or("module".into(), |number| format!("{number:03}")));
                [time, memory, name, slowest.stage.clone(), sum.functions]
            };
            let head = ["time", "peak memory", "unit", "slowest stage", "functions"].map(String::from);
            let rows = timings.chunk_by(|a, b| a.unit == b.unit).map(row);
            text += &format!("\n\n{}", terminal::table([head].into_iter().chain(rows)));
        }
        text
    }

    fn row(&self, name: String) -> [String; 3] {
        let memory = if self.peak_bytes > 0 { ByteSize(self.peak_bytes).to_string() } else { "-".into() };
        [format!("{:8.1} ms", self.seconds * 1000.0), memory, name]
    }
}
