//! Launches an artifact from its manifest alone: no daemon, no LLVM. Drivers load on first use.
//!
//! ```no_run
//! # fn example(manifest: kiln_proto::v1::Manifest, bytes: Vec<u8>) -> kiln_launch::Result<()> {
//! let program = kiln_launch::Program::new(manifest, bytes)?;
//! let arguments = ["2.5", "x.npy", "y.npy"].map(Into::into).into();
//! let launch = kiln_launch::Launch { grid: Some([4, 1, 1]), arguments, ..Default::default() };
//! for (position, array) in program.run(&launch)?.arrays {
//!     println!("argument {position} is now {array}");
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Code for the CPU runs in this process. If it crashes, the process prints why and exits.
//!
//! That is for single kernels. [`runtime`] calls the functions of a whole program.

mod array;
mod bind;
mod cpu;
mod crash;
mod cuda;
mod device;
mod element;
mod header;
mod number;
mod placement;
mod program;
pub mod runtime;
mod vulkan;

pub use array::Array;
pub use header::c_header;
pub use program::{Launch, Outcome, Program, launchable_kinds};

use kiln_proto::{Fault, v1};

/// Why nothing ran, or why the run did not finish.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub fault: Fault,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The arguments, the sizes, the target or the manifest are wrong.
    fn usage(message: impl Into<String>) -> Error {
        Error { fault: Fault::Request, message: message.into() }
    }

    /// The compiled code is at fault.
    fn code(message: impl Into<String>) -> Error {
        Error { fault: Fault::Input, message: message.into() }
    }

    /// This machine lacks a driver, a device, a feature or memory.
    fn machine(message: impl Into<String>) -> Error {
        Error { fault: Fault::Toolchain, message: message.into() }
    }

    fn about(self, subject: &str) -> Error {
        Error { message: format!("{subject}: {}", self.message), ..self }
    }
}

/// One launch in the terms of the kernel ABI. It is all that a device sees of the arguments.
struct Dispatch<'a> {
    kernel: &'a v1::Kernel,
    grid: [u32; 3],
    workgroup_size: [u32; 3],
    /// One for each binding. The device leaves the results in them.
    buffers: Vec<Buffer>,
    constants: Vec<u32>,
}

struct Buffer {
    /// The argument that it came from, for messages.
    name: String,
    bytes: Vec<u8>,
}

/// `X,Y,Z`, as on the command line.
fn commas(sizes: [u32; 3]) -> String {
    sizes.map(|size| size.to_string()).join(",")
}

fn product(sizes: [u32; 3]) -> u128 {
    sizes.into_iter().map(u128::from).product()
}

/// Refuses `sizes` if one of them is above the device's limit for its axis.
fn check_axes(what: &str, sizes: [u32; 3], limits: [u32; 3], device: &str) -> Result<()> {
    if sizes.iter().zip(limits).any(|(size, limit)| *size > limit) {
        let (sizes, limits) = (commas(sizes), commas(limits));
        return Err(Error::usage(format!("the {what} is {sizes}, and {device} allows at most {limits}")));
    }
    Ok(())
}

/// The position of the device that `--device` names, by its number or by a part of its name.
fn find_device(wanted: &str, names: &[String]) -> Result<usize> {
    let found = match wanted.parse::<usize>() {
        Ok(number) => Some(number).filter(|&number| number < names.len()),
        Err(_) => names.iter().position(|name| name.to_lowercase().contains(&wanted.to_lowercase())),
    };
    found.ok_or_else(|| {
        let list: String = names.iter().enumerate().map(|(n, name)| format!("\n{n}: {name}")).collect();
        Error::usage(format!("there is no device {wanted:?}; the devices are:{list}"))
    })
}
