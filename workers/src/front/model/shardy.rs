//! Takes Shardy's ops out of a model's text, since the tool cannot parse them. JAX writes them even for one device, and
//! where a value lives does not change it.
//!
//! ```mlir
//! sdy.mesh @mesh = <[]> {...}                           =>
//! sdy.sharding_constraint %x <@mesh, [{}]> : tensor<2xf32>  =>  stablehlo.optimization_barrier %x : tensor<2xf32>
//! ```

use crate::front::lexer::{Token, bracketed};

/// If `tokens` start with such an op: how many of them its edit covers, and what takes their place.
pub fn edit(tokens: &[Token], text: &[u8]) -> Option<(usize, String)> {
    match tokens {
        [op, _, equals, ..] if op.is("sdy.mesh") && equals.is("=") => {
            let mesh = 3 + bracketed(&tokens[3..], "<", ">")?;
            Some((mesh + bracketed(&tokens[mesh..], "{", "}").unwrap_or(0), String::new()))
        }
        [op, ..] if op.is("sdy.sharding_constraint") || op.is("sdy.reshard") => {
            let open = tokens.iter().take(5).position(|token| token.is("<"))?;
            let operand = op.range().end..tokens[open].start;
            let new =
                format!("stablehlo.optimization_barrier{}", str::from_utf8(&text[operand]).ok()?.trim_end());
            let sharding = open + bracketed(&tokens[open..], "<", ">")?;
            Some((sharding + bracketed(&tokens[sharding..], "{", "}").unwrap_or(0), new))
        }
        _ => None,
    }
}
