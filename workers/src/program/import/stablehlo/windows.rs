//! The ops that slide a window over a padded tensor.

use super::{
    attributes::{convolution_axes, int, ints},
    shapes::{dilated, picked, scattered},
};
use crate::{
    ir::mlir::{Op, Type},
    program::{
        expr::{self, Expr, Fold, at_most, linearize},
        graph::{Item, Tensor},
        import::{Importer, sort::Combiner},
    },
    report::Result,
};

/// Up to this length, each element of a running sum adds up its own terms.
const SHORT_SCAN: i64 = 32;

/// Along one axis.
#[derive(Clone, Copy)]
struct Window {
    size: Expr,
    stride: Expr,
    /// The steps between the input's elements, and between the window's.
    input_step: Expr,
    step: Expr,
    low: Expr,
    high: Expr,
}

impl Window {
    /// Lists that are empty have their defaults.
    fn all(sizes: &[Expr], [strides, input_steps, steps, padding]: [Vec<Expr>; 4]) -> Vec<Window> {
        let nth = |list: &[Expr], at: usize, default: i64| list.get(at).copied().unwrap_or(default.into());
        let window = |(axis, &size)| Window {
            size,
            stride: nth(&strides, axis, 1),
            input_step: nth(&input_steps, axis, 1),
            step: nth(&steps, axis, 1),
            low: nth(&padding, 2 * axis, 0),
            high: nth(&padding, 2 * axis + 1, 0),
        };
        sizes.iter().enumerate().map(window).collect()
    }

    /// How often it fits in an axis.
    fn count(self, size: Expr) -> Expr {
        let room = dilated(size, self.input_step) + self.low + self.high - dilated(self.size, self.step);
        (room + self.stride).maximum(0) / self.stride
    }

    fn is_plain(self) -> bool {
        [self.stride, self.input_step, self.step].iter().all(|step| step.as_int() == Some(1))
    }
}

/// Whether a place in the padded tensor is an element of `input`, and its indices there.
fn unpadded(input: Tensor, places: &[Expr], lows: &[Expr], steps: &[Expr]) -> (Expr, Vec<Expr>) {
    let mut is_inside = Expr::from(true);
    let index = |axis: usize| {
        let (place, step) = (places[axis] - lows[axis], steps[axis]);
        is_inside =
            is_inside & place.is_below(dilated(input.shape[axis], step)) & (place % step).compare("eq", 0);
        place / step
    };
    let indices = (0..places.len()).map(index).collect();
    (is_inside, indices)
}

pub fn padded(input: Tensor, padding: Expr, places: &[Expr], lows: &[Expr], steps: &[Expr]) -> Expr {
    let (is_inside, indices) = unpadded(input, places, lows, steps);
    is_inside.select(input.at_where(is_inside, &indices), padding)
}

/// The places in a padded tensor, its low paddings and its steps, for this place in each window.
fn in_windows(windows: &[Window], outer: &[Expr], inner: &[Expr]) -> [Vec<Expr>; 3] {
    let place =
        |((window, &outer), &inner): ((&Window, &Expr), &Expr)| outer * window.stride + inner * window.step;
    let places = windows.iter().zip(outer).zip(inner).map(place).collect();
    [places, windows.iter().map(|it| it.low).collect(), windows.iter().map(|it| it.input_step).collect()]
}

impl<'m> Importer<'m> {
    /// Counters for the windows in a tensor of this shape, and for the places in one.
    fn window_counters(&mut self, windows: &[Window], shape: &[Expr]) -> Result<[Vec<Expr>; 2]> {
        let counts =
            self.sizes(windows.iter().zip(shape).map(|(window, &size)| window.count(size)).collect())?;
        Ok([counts, self.sizes(windows.iter().map(|window| window.size).collect())?]
            .map(|sizes| Expr::counters(&sizes)))
    }

    pub(super) fn convolution(&mut self, op: Op<'m>, inputs: &[Tensor]) -> Result<Tensor> {
        let (input, kernel, [of_input, of_kernel, of_output]) = (inputs[0], inputs[1], convolution_axes(op));
        let (input_shape, kernel_shape) =
            (picked(&input.shape, &of_input), picked(&kernel.shape, &of_kernel));
        let [padding, strides, input_steps, steps] =
            self.lists(op, ["padding", "window_strides", "lhs_dilation", "rhs_dilation"], &inputs[2..])?;
        let windows = Window::all(&kernel_shape[2..], [strides, input_steps, steps, padding]);
        let [outer, inner] = self.window_counters(&windows, &input_shape[2..])?;

        let (feature_groups, batch_groups) = (int(op, "feature_group_count"), int(op, "batch_group_count"));
        self.same_size(input_shape[1], kernel_shape[1] * feature_groups);
        let [batch, feature, channel] =
            [input_shape[0] / batch_groups, kernel_shape[0], kernel_shape[1]].map(Expr::counter);
        let per_group = kernel_shape[0] / (feature_groups * batch_groups);
        self.same_size(kernel_shape[0], per_group * feature_groups * batch_groups);
        let group = |groups: i64| if groups > 1 { feature / per_group } else { 0.into() };
        let leading =
            [group(batch_groups) * batch.size() + batch, group(feature_groups) * channel.size() + channel];

        let rank = of_input.len();
        let [places, lows, steps] = in_windows(&windows, &outer, &inner);
        let [places, lows, steps] = [(leading, places), ([0.into(); 2], lows), ([1.into(); 2], steps)]
            .map(|(leading, spatial)| scattered(rank, &[(&of_input, &[&leading[..], &spatial].concat())]));
        let reversed = ints(op, "window_reversal");
        let tap = |(axis, &at): (usize, &Expr)| {
            if reversed.get(axis).is_some_and(|&is| is != 0) { at.size() - 1 - at } else { at }
        };
        let taps = [vec![feature, channel], inner.iter().enumerate().map(tap).collect()].concat();
        let size = |(window, &size): (&Window, &Expr)| {
            (dilated(size, window.input_step) + window.low + window.high).maximum(0)
        };
        let spatial = Vec::from_iter(windows.iter().zip(&input_shape[2..]).map(size));
        let shape = scattered(rank, &[(&of_input, &[&input_shape[..2], &spatial].concat())]);
        let whole = self.define(&shape, |at| padded(input, Expr::zero(input.element), at, &lows, &steps));
        let outer = scattered(rank, &[(&of_output, &[&[batch, feature][..], &outer].concat())]);
        let factors = [
            self.reused_element(whole, &places, &[Expr::counter(per_group)], &inner),
            kernel.at(&scattered(rank, &[(&of_kernel, &taps)])),
        ];
        // In the order in which the kernel lies in memory.
        let mut depth = Vec::from_iter(of_kernel[1..].iter().zip([channel].into_iter().chain(inner)));
        depth.sort();
        Ok(self.sum_of_products(
            op,
            &outer,
            &Vec::from_iter(depth.into_iter().map(|(_, counter)| counter)),
            factors,
        ))
    }

    /// Its twin for dynamic shapes is a custom call, with five more operands and a function for its region.
    pub(super) fn reduce_window(&mut self, op: Op<'m>, operands: &[Tensor]) -> Result<Vec<Tensor>> {
        let count = op.results().len();
        let (inputs, firsts) = (&operands[..count], &operands[count..2 * count]);
        let names = ["window_dimensions", "window_strides", "base_dilations", "window_dilations", "padding"];
        let [sizes, rest @ ..] = self.lists(op, names, &operands[2 * count..])?;
        let windows = Window::all(&sizes, rest);
        let region = op
            .body()
            .or_else(|| self.callee(op, "called_computations")?.body())
            .ok_or_else(|| self.unknown())?;
        if let (&[input], Some((axis, is_reversed))) = (inputs, scanned_axis(&windows, &inputs[0].shape))
            && self.body.is_none()
            && region
                .arguments()
                .first()
                .is_some_and(|own| own.ty().element() == op.operand(0).ty().element())
        {
            let [left, right] = Combiner::locals(inputs);
            let result = self.evaluate(region, &[left[0], right[0]], &[])?[0];
            let (combine, first) = (Combiner { left, right, result }, Item::Tensor(firsts[0]).element());
            let scanned = self.scan(input, axis, is_reversed, &combine)?;
            return Ok(vec![self.define(&input.shape, |at| combine.apply(&[first], &[scanned.at(at)]))]);
        }
        let shape = self.common_shape(inputs);
        let [outer, inner] = self.window_counters(&windows, &shape)?;
        let [places, lows, steps] = in_windows(&windows, &outer, &inner);
        let term = |(&input, &first): (&Tensor, &Tensor)| {
            padded(input, Item::Tensor(first).element(), &places, &lows, &steps)
        };
        self.combine(op, region, &outer, &inner, firsts, inputs.iter().zip(firsts).map(term).collect())
    }

    /// Each window chooses an element. Then each element gathers from the windows that chose it.
    pub(super) fn select_and_scatter(&mut self, op: Op<'m>, operands: &[Tensor]) -> Result<Tensor> {
        let (input, source, first) = (operands[0], operands[1], Item::Tensor(operands[2]).element());
        let [sizes, strides, padding] =
            self.lists(op, ["window_dimensions", "window_strides", "padding"], &[])?;
        let windows = Window::all(&sizes, [strides.clone(), Vec::new(), Vec::new(), padding]);
        let [outer, inner] = self.window_counters(&windows, &input.shape)?;
        self.same_shape(&source.shape, &expr::sizes(&outer));
        let [select, scatter] = [0, 1].map(|nth| op.regions()[nth].blocks()[0]);
        let (none, number) =
            (Expr::int(Type::int(32), -1), linearize(&inner, &sizes).cast("arith.index_cast", Type::int(32)));

        let [places, lows, steps] = in_windows(&windows, &outer, &inner);
        let (is_inside, indices) = unpadded(input, &places, &lows, &steps);
        let (value, [choice, best]) =
            (input.at_where(is_inside, &indices), [none.ty, input.element].map(Expr::local));
        let replaces =
            is_inside & (choice.compare("eq", none) | !self.evaluate(select, &[best, value], &[])?[0]);
        let choosing = Fold {
            counters: inner.clone(),
            accumulators: vec![choice, best],
            firsts: vec![none, Expr::zero(best.ty)],
            nexts: vec![replaces.select(number, choice), replaces.select(value, best)],
            ..Default::default()
        };
        let choices = self.formula(&outer, choosing.results()[0]);

        let at = Expr::counters(&input.shape);
        let starts = Vec::from_iter((0..at.len()).map(|axis| at[axis] + lows[axis]));
        let strides = Vec::from_iter(windows.iter().map(|window| window.stride));
        let (exists, window) = unpadded(choices, &starts, &inner, &strides);
        let (is_chosen, sum) =
            (exists & choices.at_where(exists, &window).compare("eq", number), Expr::local(first.ty));
        let next = self.evaluate(scatter, &[sum, source.at_where(exists, &window)], &[])?[0];
        let gathering = Fold {
            counters: inner,
            accumulators: vec![sum],
            firsts: vec![first],
            nexts: vec![is_chosen.select(next, sum)],
            ..Default::default()
        };
        Ok(self.formula(&at, gathering.results()[0]))
    }
}

/// The axis of a window that makes a long running sum, as JAX writes one, and whether that runs backwards.
fn scanned_axis(windows: &[Window], shape: &[Expr]) -> Option<(usize, bool)> {
    let is_single =
        |window: &Window| [window.size - 1, window.low, window.high].iter().all(|it| it.as_int() == Some(0));
    let &[axis] = &Vec::from_iter((0..windows.len()).filter(|&axis| !is_single(&windows[axis])))[..] else {
        return None;
    };
    let Window { size, low, high, .. } = windows[axis];
    let is_whole = size == shape[axis]
        && low + high == size - 1
        && (low.as_int() == Some(0) || high.as_int() == Some(0));
    let pays = is_whole && !at_most(size, SHORT_SCAN) && windows.iter().all(|window| window.is_plain());
    pays.then_some((axis, low.as_int() == Some(0)))
}
