//! Frees the buffers that bufferization makes, whatever else the module does with memory.
//!
//! Each has one *owner*: the value that its allocation gave. It is freed after the last use of the owner or
//! of a view of it. Where a buffer may outlive its owner's block, as one that is yielded or returned does,
//! that channel is *owning*: each sender hands it a buffer of its own, or else a copy, and the receivers are
//! owners in turn. So who frees what is known when compiling, and no code asks at run time.
//!
//! ```mlir
//! %r = scf.if %c { %t = memref.alloc(); scf.yield %t } else { scf.yield %argument }
//!   =>  ... else { %copy = a copy of %argument; scf.yield %copy }   and after the last use, memref.dealloc %r
//! ```
//!
//! A device has no heap. There an allocation moves out of a condition, and an owning channel of a static shape gets one buffer outside its op, its *home*,
//! into which the senders copy.

use super::{
    copy::{Allocation, copy, plain_copy},
    escape,
    flow::{Channel, Flow, Use},
};
use crate::{
    ir::mlir::{Attr, Block, Builder, Module, Op, Value},
    lower::stack,
};
use std::collections::{HashMap, HashSet};

/// For each function that returns tensors, which of its results those were.
pub type TensorResults = HashMap<&'static str, Vec<bool>>;

struct Ownership<'m> {
    flow: Flow<'m>,
    has_heap: bool,
    /// The numbers of the owning channels.
    owning: HashSet<usize>,
    owners: HashSet<Value<'m>>,
    /// All that were ever owners, in an order that does not depend on addresses.
    candidates: Vec<Value<'m>>,
    /// Buffers that the module manages itself.
    escaped: HashSet<Value<'m>>,
    /// Owners that a terminator hands on.
    moved: HashSet<(Value<'m>, Op<'m>)>,
}

pub fn free_temporaries(module: &Module, tensor_results: &TensorResults, has_heap: bool) {
    let flow = Flow::of(module);
    flow.bypass_constant_channels();
    let returns_new_buffer = |index: &usize| {
        let channel = &flow.channels[*index];
        let results = channel.scope.symbol().and_then(|name| tensor_results.get(name));
        channel.returns
            && results.is_some_and(|results| results[channel.senders[0].1])
            && !returns_its_argument(&flow, channel)
    };
    let returned: Vec<usize> = (0..flow.channels.len()).filter(returns_new_buffer).collect();
    let escaped = flow.sources(escape::take(module), |channel| returned.binary_search(&channel).is_ok());

    let (owning, owners, moved) = Default::default();
    let mut this = Ownership { flow, has_heap, owning, owners, candidates: Vec::new(), escaped, moved };
    module.op().find("memref.alloc").into_iter().for_each(|op| this.add_owner(op.result()));
    returned.into_iter().for_each(|channel| this.make_owning(channel));
    this.find_owning_channels();
    this.hand_over(module);
    this.free(module);
}

/// Whether this result of a function is a view of its parameters, as no other result is. The caller knows
/// that, so an update in place stays one. Any other must be a buffer of its own, since the caller takes no two results for one buffer, and may write to each.
fn returns_its_argument<'m>(flow: &Flow<'m>, channel: &Channel<'m>) -> bool {
    let origins = |channel: &Channel<'m>| -> Vec<Value> {
        channel.sent().flat_map(|value| flow.origins(value, |_| false)).collect()
    };
    let ((end, position), own) = (channel.senders[0], origins(channel));
    let others = (0..end.operands().len())
        .filter(|&other| other != position)
        .filter_map(|other| flow.sent.get(&(end, other)));
    // What is neither a parameter nor an allocation, such as a call's result, may be a view of any parameter.
    let is_apart = |origin: Value<'m>| match origin.definition() {
        Some(op) => op.is("memref.alloc") || op.is("memref.get_global"),
        None => !own.contains(&origin),
    };
    super::is_internal(channel.scope)
        && own.iter().all(|origin| channel.scope.blocks()[0].arguments().contains(origin))
        && others.flat_map(|&other| origins(&flow.channels[other])).all(is_apart)
}

impl<'m> Ownership<'m> {
    fn add_owner(&mut self, value: Value<'m>) {
        if !self.escaped.contains(&value) && self.owners.insert(value) {
            self.candidates.push(value);
        }
    }

    fn make_owning(&mut self, channel: usize) {
        if self.owning.insert(channel) {
            self.flow.channels[channel].receivers.clone().into_iter().for_each(|value| self.add_owner(value));
        }
    }

    /// The uses of `owner` and of all that may be a view of it. They are not followed where `ends` holds.
    fn uses(&self, owner: Value<'m>, ends: impl Fn(Use<'m>) -> bool) -> Vec<Use<'m>> {
        let (mut all, mut seen, mut pending) = (Vec::new(), HashSet::from([owner]), vec![owner]);
        while let Some(value) = pending.pop() {
            for (user, index) in value.uses() {
                all.push((user, index));
                let views = match self.flow.sent.get(&(user, index)) {
                    Some(channel) if self.owning.contains(channel) || ends((user, index)) => Vec::new(),
                    Some(&channel) => self.flow.channels[channel].receivers.clone(),
                    None => user.results().into_iter().filter(|&result| self.may_be_view(result)).collect(),
                };
                pending.extend(views.into_iter().filter(|view| view.ty().is_buffer() && seen.insert(*view)));
            }
        }
        all
    }

    /// All that a function's own memref may be a view of has escaped with it, and so has no owner.
    fn may_be_view(&self, result: Value<'m>) -> bool {
        let channel = self.flow.received.get(&result).map(|&channel| &self.flow.channels[channel]);
        let has_escaped = |channel: &Channel<'m>| {
            channel.returns && channel.sent().all(|sent| self.escaped.contains(&sent))
        };
        !self.owners.contains(&result) && !channel.is_some_and(has_escaped)
    }

    fn find_owning_channels(&mut self) {
        let mut next = 0;
        while let Some(&owner) = self.candidates.get(next) {
            let region = owner.block().and_then(Block::region);
            let leaves = |(op, _): Use| op.next().is_none() && op.block().and_then(Block::region) == region;
            let senders = self.uses(owner, leaves).into_iter().filter(|&sender| leaves(sender));
            let channels: Vec<usize> =
                senders.filter_map(|sender| self.flow.sent.get(&sender).copied()).collect();
            if channels.is_empty() || self.has_heap || !leave_condition(owner) {
                channels.into_iter().for_each(|channel| self.make_owning(channel));
                next += 1;
            }
        }
    }

    /// Makes the home of each owning channel that can have one.
    fn make_homes(&self) -> HashMap<usize, Allocation<'m>> {
        let home = |(index, channel): (usize, &Channel<'m>)| {
            let (ty, scope) = (channel.sent().next()?.ty(), channel.scope);
            let fits = ty.is_memref() && ty.count().is_some();
            if self.has_heap || !self.owning.contains(&index) || channel.returns || !fits {
                return None;
            }
            let at = match channel.senders[0].0.is("cf.br") {
                true => Builder::at_start(channel.receivers[0].block()?.region()?.entry()?, scope.location()),
                false => Builder::before(scope),
            };
            Some((index, Allocation::new(at, ty, &[])?))
        };
        self.flow.channels.iter().enumerate().filter_map(home).collect()
    }

    /// Makes each sender of an owning channel send a buffer that nothing else owns.
    fn hand_over(&mut self, module: &'m Module) {
        let (homes, mut scratch) = (self.make_homes(), Vec::new());
        for op in module.op().walk().into_iter().skip(1) {
            let (at, mut deliveries) = (Builder::before(op), Vec::new());
            for (index, value) in op.operands().into_iter().enumerate() {
                let channel =
                    self.flow.sent.get(&(op, index)).filter(|channel| self.owning.contains(channel));
                let Some(channel) = channel else { continue };
                // What lies in a home is not the receiver's to give, and may be about to be overwritten.
                let is_in_home = |owner: &Value| {
                    self.flow.received.get(owner).is_some_and(|from| homes.contains_key(from))
                };
                let owner = self.sole_owner(value, op).filter(|owner| !is_in_home(owner));
                if let Some(home) = homes.get(channel) {
                    let source = if owner.is_some() { value } else { plain_copy(at, value) };
                    scratch.extend(owner.is_none().then_some(source));
                    deliveries.push((index, source, home.view));
                } else if !owner.is_some_and(|owner| self.moved.insert((owner, op))) {
                    op.set_operand(index, copy(at, value));
                }
            }
            for (index, source, home) in deliveries {
                at.op("memref.copy", &[source, home], &[], &[]);
                op.set_operand(index, at.cast("memref.cast", home, op.operand(index).ty()));
            }
        }
        for (index, channel) in self.flow.channels.iter().enumerate() {
            if let Some(home) = homes.get(&index) {
                self.owning.remove(&index);
                channel.receivers.iter().for_each(|receiver| _ = self.owners.remove(receiver));
                scratch.push(home.buffer);
            }
        }
        scratch.into_iter().for_each(|buffer| self.add_owner(buffer));
    }

    /// The owner of what the terminator `end` sends as `value`, if that is always the same one, and its life
    /// ends there.
    fn sole_owner(&self, value: Value<'m>, end: Op<'m>) -> Option<Value<'m>> {
        let is_received =
            |value| self.flow.received.get(&value).is_some_and(|channel| self.owning.contains(channel));
        let [owner] = self.flow.origins(value, is_received)[..] else { return None };
        let is_local = end.next().is_none() && owner.block()?.region() == end.block()?.region();
        let lives_on = |next: &Block<'m>| self.lifetime(owner).live_in.contains(next);
        (self.owners.contains(&owner) && is_local && !end.successors().iter().any(lives_on)).then_some(owner)
    }

    fn lifetime(&self, owner: Value<'m>) -> Lifetime<'m> {
        let first = owner.block().expect("it is in the module");
        let in_region = |op: &Op| op.block().and_then(Block::region) == first.region();
        let outermost = |(user, _): Use<'m>| [user].into_iter().chain(user.ancestors()).find(in_region);
        let users: Vec<Op> = self.uses(owner, |_| false).into_iter().filter_map(outermost).collect();
        let (mut live_in, mut pending) =
            (HashSet::new(), users.iter().filter_map(|op| op.block()).collect::<Vec<_>>());
        while let Some(block) = pending.pop() {
            if block != first && live_in.insert(block) {
                pending.extend(block.predecessors());
            }
        }
        Lifetime { first, users, live_in }
    }

    fn free(&self, module: &'m Module) {
        let order: HashMap<Op, usize> = module.op().walk().into_iter().zip(0..).collect();
        let mut frees: Vec<(Builder, Value)> = Vec::new();
        for &owner in self.candidates.iter().filter(|owner| self.owners.contains(owner)) {
            let Lifetime { first, users, live_in } = self.lifetime(owner);
            let mut blocks: Vec<Block> = live_in.iter().copied().chain([first]).collect();
            blocks.sort_by_key(|block| block.first().map(|op| order[&op]));
            let mut users: Vec<Op> = users.into_iter().chain(owner.definition()).collect();
            users.sort_by_key(|op| order[op]);
            let last_users: HashMap<Option<Block>, Op> =
                users.into_iter().map(|op| (op.block(), op)).collect();
            let mut is_moved = false;
            for block in blocks {
                let end = block.last().expect("a block has a terminator");
                let (live, dead): (Vec<Block>, Vec<Block>) =
                    end.successors().iter().partition(|next| live_in.contains(next));
                let places = match last_users.get(&Some(block)).copied() {
                    _ if !live.is_empty() => {
                        dead.iter().map(|&next| Builder::at_start(next, end.location())).collect()
                    }
                    _ if self.moved.contains(&(owner, end)) => {
                        is_moved = true;
                        Vec::new()
                    }
                    Some(last) if last == end => vec![Builder::before(end)],
                    Some(last) => vec![Builder::after(last)],
                    None => vec![Builder::at_start(block, end.location())],
                };
                frees.extend(places.into_iter().map(|at| (at, owner)));
            }
            if let Some(allocation) = owner.definition().filter(|op| op.is("memref.alloc") && !is_moved) {
                allocation.set_attr(stack::LOCAL, Attr::unit());
            }
        }
        frees.into_iter().for_each(|(at, owner)| _ = at.op("memref.dealloc", &[owner], &[], &[]));
    }
}

/// Moves an allocation of a static size out of a condition, where this is one, and says whether it did.
fn leave_condition(owner: Value) -> bool {
    let allocation = owner.definition().filter(|op| op.is("memref.alloc") && op.operands().is_empty());
    let runs_once = |op: &Op| op.is("scf.if") || op.is("scf.execute_region") && op.blocks().len() == 1;
    let moved = allocation.and_then(|op| Some(Builder::before(op.parent().filter(runs_once)?).insert(op)));
    moved.is_some()
}

/// Where in its region an owner is needed.
struct Lifetime<'m> {
    first: Block<'m>,
    /// The ops of the region that use it, or hold ops that do.
    users: Vec<Op<'m>>,
    /// The blocks at whose start it is still needed.
    live_in: HashSet<Block<'m>>,
}
