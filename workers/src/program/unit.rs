//! The units of a program. Each is lowered as a whole module of its own, for the host or for the device.

use super::{graph::Origin, host::glue};
use crate::{
    backend::{self, Artifact},
    front::{self, Canonical},
    ir::mlir::{Attr, Location, Module},
    job::Request,
    lower::{Input, kernel::SPIRV_ENVIRONMENT},
    partition::{self, Header, Unit},
    report::{Failure, Result},
};
use kiln_proto::{Allocator, Family, Kind, Settings, v1};

#[derive(Clone, Copy, Debug, PartialEq, prost::Enumeration)]
#[repr(i32)]
pub enum Role {
    /// A unit of any other kind of artifact.
    Part = 0,
    /// The text of one kernel.
    Dispatch = 1,
    /// The user's own kernels.
    Kernels = 2,
    /// The host's code, where that is all kiln's own.
    Launches = 3,
    Host = 4,
    Glue = 5,
    /// A model without its weights, for its front end's tool.
    Model = 6,
}

/// With a bare `spirv`, what a program may use beyond Vulkan 1.1. The loader holds each kernel's needs against the device.
const ANY_DEVICE: &str = "#spirv.target_env<#spirv.vce<v1.3, [Shader, Int64, Float64, SignedZeroInfNanPreserve], \
                          [SPV_KHR_float_controls]>, #spirv.resource_limits<>>";

pub(super) fn of_text(role: Role, text: &str, origin: &Origin) -> Unit {
    let header = Header { role: role.into(), op: origin.name.into(), ..Default::default() };
    Unit { header, module: text.into(), places: vec![origin.place.clone()] }
}

pub fn lower(header: Header, module: &[u8], request: &Request) -> Result<Artifact> {
    match header.role() {
        Role::Dispatch => {
            let (module, request) = (Module::parse(module.into(), "", false)?, for_device(request));
            module.op().relocate(|_| Location::anchor(1, &header.op));
            crate::inspect::remarks::note_generated(|| module.op().place());
            module.verify()?;
            lower_kernels(Input::of(Canonical::Mlir(module), &request)?.0, &request)
        }
        Role::Kernels => lower_kernels(partition::read(header, module, request)?, &for_device(request)),
        Role::Launches | Role::Host => {
            let mut host = for_host(request)?;
            // Its time goes to the calls that it makes, and more optimisation would only take long.
            if header.role() == Role::Launches {
                host.settings.opt_level = host.settings.opt_level.min(1);
            }
            backend::lower(partition::read(header, module, request)?, &host)
        }
        Role::Glue => {
            let host = for_host(request)?;
            let (form, _) = front::llvm_ir::make(glue::source().into(), &host)?;
            backend::lower(Input::Llvm(front::llvm_ir::open(&form, &host)?), &host)
        }
        Role::Model => Ok(Artifact {
            bytes: front::model::import(module, &request.scratch)?,
            manifest: Default::default(),
        }),
        Role::Part => Err(Failure::input("this is not a unit of a program")),
    }
}

fn lower_kernels(input: Input, request: &Request) -> Result<Artifact> {
    if let (Input::Mlir(module, _), Family::Spirv) = (&input, request.target.family())
        && request.target.features().next().is_none()
        && module.op().attr(SPIRV_ENVIRONMENT).is_none()
    {
        module.op().set_attr(SPIRV_ENVIRONMENT, Attr::parse(ANY_DEVICE));
    }
    backend::lower(input, request)
}

fn for_device(request: &Request) -> Request {
    Request {
        kind: request.program().kernels,
        settings: Settings { program: None, checks: false, ..request.settings.clone() },
        ..request.clone()
    }
}

pub(super) fn for_host(request: &Request) -> Result<Request> {
    let options = v1::Options { opt_level: Some(request.settings.opt_level), ..Default::default() };
    let [alloc, free] = glue::ALLOCATOR.map(String::from);
    let settings =
        Settings { allocator: Allocator::Custom { alloc, free }, ..Settings::new(&options, Family::Cpu)? };
    Ok(Request { target: request.program().host.clone(), kind: Kind::Obj, settings, ..request.clone() })
}
