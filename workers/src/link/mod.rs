//! Joins code to what it needs from elsewhere: bitcode libraries before code generation, and other units after it.

pub mod data;
pub mod device;
pub mod elf;
pub mod llvm_ir;
pub mod plan;
