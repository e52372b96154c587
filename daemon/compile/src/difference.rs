//! How two builds differ.

use kiln_proto::{
    Recipe, Target,
    v1::{Difference, Toolchain},
};
use std::collections::{BTreeMap, BTreeSet};

type Side<'a> = (&'a Recipe, &'a Toolchain);

pub fn differences(earlier: Side, now: Side) -> Vec<Difference> {
    let differ = |field: &str, values: &dyn Fn(Side) -> BTreeMap<String, String>| -> Vec<Difference> {
        let (earlier, now) = (values(earlier), values(now));
        let names: BTreeSet<&String> = earlier.keys().chain(now.keys()).collect();
        let describe = |name: &String| {
            let [earlier, now] = [&earlier, &now].map(|values| values.get(name).cloned().unwrap_or_default());
            Difference { field: field.into(), name: name.clone(), earlier, now }
        };
        names.into_iter().filter(|name| earlier.get(*name) != now.get(*name)).map(describe).collect()
    };
    let of_target = |field: &str, value: fn(&Target) -> &str| {
        differ(field, &|(recipe, _)| [(String::new(), value(&recipe.target).into())].into())
    };
    let family = of_target("family", |target| target.family().name());
    if !family.is_empty() {
        // All else follows from that.
        return family;
    }
    let features = |(recipe, _): Side| {
        recipe
            .target
            .features()
            .map(|(name, on)| (name.into(), if on { "on" } else { "off" }.into()))
            .collect()
    };
    let options = |(recipe, _): Side| {
        let fields =
            recipe.fields().into_iter().filter(|(name, _)| !["target", "kind", "input_name"].contains(name));
        fields.map(|(name, value)| (name.into(), value)).collect()
    };
    // Another kind of output needs other tools, which is no change of toolchain.
    let both_use = |name: &str| {
        [earlier, now].iter().all(|(_, tools)| tools.components.iter().any(|part| part.name == name))
    };
    let tools = |(_, toolchain): Side| {
        let parts =
            toolchain.components.iter().filter(|part| earlier.0.kind == now.0.kind || both_use(&part.name));
        parts.map(|part| (part.name.clone(), part.digest.clone())).collect()
    };
    // It is empty without -g, and where an earlier release did not record it.
    let has_paths = [earlier, now].iter().all(|(recipe, _)| !recipe.input_name.is_empty());
    let path = |(recipe, _): Side| {
        BTreeMap::from_iter(has_paths.then(|| (String::new(), recipe.input_name.clone())))
    };
    [
        of_target("architecture", Target::arch),
        of_target("triple", |target| target.triple()),
        differ("feature", &features),
        differ("kind", &|(recipe, _)| [(String::new(), recipe.kind.to_string())].into()),
        differ("option", &options),
        differ("path", &path),
        differ("toolchain", &tools),
    ]
    .concat()
}
