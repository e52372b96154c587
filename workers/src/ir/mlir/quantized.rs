//! The types of the `quant` dialect.

use super::{Attr, Type, ffi};

/// How a quantized number lies in memory.
pub struct Storage {
    pub bits: u32,
    pub is_unsigned: bool,
    pub least: i64,
    pub most: i64,
}

/// The scales and zero points of a `!quant.uniform`.
pub enum Quantization {
    PerTensor {
        scale: f64,
        zero_point: i64,
    },
    PerAxis {
        axis: usize,
        scales: Vec<f64>,
        zero_points: Vec<i64>,
    },
    /// `blocks` has axes, each with the size of its blocks. The attributes are dense, with an element for each block.
    SubChannel {
        blocks: Vec<(usize, i64)>,
        scales: Attr,
        zero_points: Attr,
    },
}

impl Type {
    /// `None` unless it is quantized and says how it is stored.
    pub fn storage(self) -> Option<Storage> {
        let raw = self.0;
        (ffi!(mlirTypeIsAQuantizedType(raw)) && !ffi!(mlirTypeIsACalibratedQuantizedType(raw))).then(|| {
            Storage {
                bits: ffi!(mlirQuantizedTypeGetStorageTypeIntegralWidth(raw)),
                is_unsigned: !ffi!(mlirQuantizedTypeIsSigned(raw)),
                least: ffi!(mlirQuantizedTypeGetStorageTypeMin(raw)),
                most: ffi!(mlirQuantizedTypeGetStorageTypeMax(raw)),
            }
        })
    }

    pub fn quantization(self) -> Option<Quantization> {
        Some(match self.0 {
            raw if ffi!(mlirTypeIsAUniformQuantizedType(raw)) => Quantization::PerTensor {
                scale: ffi!(mlirUniformQuantizedTypeGetScale(raw)),
                zero_point: ffi!(mlirUniformQuantizedTypeGetZeroPoint(raw)),
            },
            raw if ffi!(mlirTypeIsAUniformQuantizedPerAxisType(raw)) => {
                let all = || 0..ffi!(mlirUniformQuantizedPerAxisTypeGetNumDims(raw));
                Quantization::PerAxis {
                    axis: ffi!(mlirUniformQuantizedPerAxisTypeGetQuantizedDimension(raw)) as usize,
                    scales: all().map(|at| ffi!(mlirUniformQuantizedPerAxisTypeGetScale(raw, at))).collect(),
                    zero_points: all()
                        .map(|at| ffi!(mlirUniformQuantizedPerAxisTypeGetZeroPoint(raw, at)))
                        .collect(),
                }
            }
            raw if ffi!(mlirTypeIsAUniformQuantizedSubChannelType(raw)) => {
                let block = |at| {
                    let axis = ffi!(mlirUniformQuantizedSubChannelTypeGetQuantizedDimension(raw, at));
                    (axis as usize, ffi!(mlirUniformQuantizedSubChannelTypeGetBlockSize(raw, at)))
                };
                Quantization::SubChannel {
                    blocks: (0..ffi!(mlirUniformQuantizedSubChannelTypeGetNumBlockSizes(raw)))
                        .map(block)
                        .collect(),
                    scales: Attr(ffi!(mlirUniformQuantizedSubChannelTypeGetScales(raw))),
                    zero_points: Attr(ffi!(mlirUniformQuantizedSubChannelTypeGetZeroPoints(raw))),
                }
            }
            _ => return None,
        })
    }
}
