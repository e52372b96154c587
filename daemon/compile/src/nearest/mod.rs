//! Which earlier request a miss is a repeat of, with a change. The status page and `kiln explain` both ask this.
//!
//! A user runs a command again after changing something, and other commands come between. So the fewest differences do
//! not decide. First comes whether it is the same module or file, and then whether it is the same target.

#[cfg(test)]
mod tests;

use crate::{difference::differences, trace::Trace};
use kiln_proto::{Digest, v1::Difference};

/// What an earlier request's module is to this one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Relation {
    Same,
    /// Another version of the same file.
    Edited,
    /// It may be: it has a kernel of the same name, and is not known to be another file.
    Similar,
    Other,
}

impl Relation {
    pub fn name(self) -> &'static str {
        match self {
            Relation::Same => "same",
            Relation::Edited => "edited",
            Relation::Similar => "similar",
            Relation::Other => "other",
        }
    }
}

/// An earlier request, held against this one.
pub(crate) struct Candidate<'a> {
    pub trace: &'a Trace,
    pub relation: Relation,
    /// Of the builds alone.
    differences: Vec<Difference>,
    /// How many kernels and functions differ. `None` where the two have no name in common.
    edits: Option<usize>,
}

/// `forms` are the canonical forms that the input of `now` is known to have. With -g it has another.
pub(crate) fn relation(now: &Trace, forms: &[Digest], then: &Trace, has_namesake: bool) -> Relation {
    let is_same_file = now.file != 0 && now.file == then.file;
    let could_be_same = has_namesake || is_same_file || now.names.is_empty() || then.names.is_empty();
    // A checkout in a new folder has the same names, but so have unrelated files.
    let could_be_same_file = now.name_hash == then.name_hash || now.name_hash == 0 || then.name_hash == 0;
    if then.input.is_some() && then.input == now.input
        || then.canonical.is_some_and(|form| forms.contains(&form))
        || then.canonical.is_none() && could_be_same && gives_keys_of(now, forms, then)
    {
        Relation::Same
    } else if is_same_file && (has_namesake || now.recipe.target.family() == then.recipe.target.family()) {
        // Without either, it is a scratch file that now holds something else.
        Relation::Edited
    } else if has_namesake && could_be_same_file {
        Relation::Similar
    } else {
        Relation::Other
    }
}

/// Whether this module, built as `then` was, has its keys.
fn gives_keys_of(now: &Trace, forms: &[Digest], then: &Trace) -> bool {
    let mut recipe = then.recipe.clone();
    if recipe.settings.debug_info && recipe.input_name.is_empty() {
        recipe.input_name.clone_from(&now.recipe.input_name);
    }
    let mut request = then.request.zip(now.input).into_iter();
    forms.iter().any(|form| recipe.artifact_key(*form, &then.toolchain).to_string() == then.key)
        || request.any(|(key, input)| recipe.request_key(input, &then.toolchain) == key)
}

/// The requests of `earlier` that are related to `now` at least as closely as `farthest`, in their order.
pub(crate) fn candidates<'a>(
    now: &Trace,
    earlier: &[&'a Trace],
    edits: impl Fn(&Trace) -> Option<usize>,
    farthest: Relation,
) -> Vec<Candidate<'a>> {
    let of_this_input = earlier.iter().filter(|then| then.input == now.input);
    let mut forms = Vec::from_iter(of_this_input.filter_map(|then| then.canonical).chain(now.canonical));
    forms.sort();
    forms.dedup();
    let others = earlier.iter().filter(|then| now.command == 0 || then.command != now.command);
    let related = others.filter_map(|&trace| {
        let edits = edits(trace);
        let relation = relation(now, &forms, trace, edits.is_some());
        (relation <= farthest).then(|| Candidate::new(now, trace, relation, edits))
    });
    related.collect()
}

/// `candidates` has the latest first, and so of several that are as near, that one is chosen.
pub(crate) fn nearest<'a, 'b>(candidates: &'b [Candidate<'a>]) -> Option<&'b Candidate<'a>> {
    let best = |relations: &[Relation]| {
        let among = candidates.iter().enumerate().filter(|(_, it)| relations.contains(&it.relation));
        among.min_by_key(|(_, it)| it.distance())
    };
    match (best(&[Relation::Same, Relation::Edited]), best(&[Relation::Similar])) {
        (Some((at, known)), Some((_, guess))) if guess.explains_better_than(known, &candidates[at + 1..]) => {
            Some(guess)
        }
        (known, guess) => known.or(guess).or_else(|| best(&[Relation::Other])).map(|(_, it)| it),
    }
}

impl<'a> Candidate<'a> {
    pub fn new(now: &Trace, trace: &'a Trace, relation: Relation, edits: Option<usize>) -> Candidate<'a> {
        let differences = differences((&trace.recipe, &trace.toolchain), (&now.recipe, &now.toolchain));
        Candidate { trace, relation, differences, edits }
    }

    fn count(&self, fields: &[&str]) -> usize {
        self.differences.iter().filter(|difference| fields.contains(&difference.field.as_str())).count()
    }

    /// Whether the commands differ in each way, the weightiest first. `native` names dozens of features, and is one change.
    fn command_distance(&self) -> [bool; 6] {
        let ways =
            [&["family"][..], &["triple"], &["architecture"], &["feature"], &["kind"], &["option", "path"]];
        ways.map(|fields| self.count(fields) > 0)
    }

    pub fn distance(&self) -> impl Ord + use<> {
        let is_changed = self.relation != Relation::Same;
        // The file's last version is the one that was edited. Of other modules, the most alike is the best guess.
        let edits = if self.relation > Relation::Edited { self.edits.unwrap_or(usize::MAX) } else { 0 };
        (
            self.relation == Relation::Other && self.edits.is_none(),
            self.command_distance(),
            self.count(&["option", "path"]) + usize::from(is_changed),
            is_changed,
            self.count(&["feature"]),
            self.count(&["toolchain"]),
            edits,
        )
    }

    /// This module has been built in one way (`known`), and a similar one in the way that is asked for now. That is an
    /// earlier version if it was built in the first way too, and `before` this one was: the same builds are being repeated.
    fn explains_better_than(&self, known: &Candidate, before: &[Candidate]) -> bool {
        let (similar, first) = (self.trace, &known.trace.recipe);
        let is_first_way = |other: &Trace| {
            other.recipe == *first
                || other.recipe.target == first.target && first.target != similar.recipe.target
        };
        let is_repeated =
            |other: &Trace| other.input.is_some() && other.input == similar.input && is_first_way(other);
        self.command_distance() < known.command_distance()
            && before.iter().any(|other| is_repeated(other.trace))
    }

    /// With the module's own, if it has one.
    pub fn differences(&self, now: &Trace) -> Vec<Difference> {
        // With locations in only one of the two, their canonical forms cannot be compared.
        let is_comparable = self.trace.input.is_some()
            || self.trace.recipe.settings.debug_info == now.recipe.settings.debug_info;
        let is_changed = match self.relation {
            // With -g, a moved line changes the artifact and nothing else.
            Relation::Same => self.differences.is_empty(),
            Relation::Similar => is_comparable,
            Relation::Edited | Relation::Other => true,
        };
        let module = is_changed.then(|| Difference { field: "module".into(), ..Default::default() });
        module.into_iter().chain(self.differences.iter().cloned()).collect()
    }
}
