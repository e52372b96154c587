//! Asking what happens inside a compile.

mod folder;
mod script;

use crate::{
    Client, Error, Fault, Request,
    connection::Link,
    upload::{self, Upload},
};
use folder::Folder;
use futures_util::StreamExt;
use kiln_proto::v1::{self, InspectOptions, InspectRequest, InspectResponse};
use std::path::PathBuf;
use tonic::Code;

/// What [`Client::inspect`] is to find out besides the stages' time and memory.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Inspect {
    /// A folder for the IR after each stage, and for a script that repeats upstream's stages. It is made if need be. Of
    /// what it holds, only an earlier inspection's files are removed or replaced.
    pub stages_in: Option<PathBuf>,
    pub remarks: bool,
}

/// What happened in a compile, as far as it got.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Inspection {
    /// Those of the whole module, and then each unit's, in their order.
    pub stages: Vec<v1::Stage>,
    /// In the order of their places.
    pub remarks: Vec<v1::Remark>,
    pub end: v1::InspectEnd,
}

impl Client {
    /// Has `request` compiled afresh, to tell what happens. Nothing is stored. A compile that fails is no error here: see
    /// [`Inspection::end`].
    pub async fn inspect(&self, request: &Request, wanted: &Inspect) -> Result<Inspection, Error> {
        let build = request.build()?;
        self.persist(|link| attempt(link, request, &build, wanted)).await
    }
}

async fn attempt(
    link: Link,
    request: &Request,
    build: &v1::Build,
    wanted: &Inspect,
) -> Result<Inspection, Error> {
    let mut folder = wanted.stages_in.as_deref().map(|dir| Folder::open(dir, &request.module)).transpose()?;
    let options = Some(InspectOptions { ir: folder.is_some(), remarks: wanted.remarks });
    let call = |mut link: Link, module: Upload| async move {
        let wrap = move |upload| InspectRequest { upload: Some(upload), options };
        link.rpc.inspect(module.map(|messages| messages.map(wrap))).await
    };
    let mut messages = match upload::send(link.clone(), &request.module, build, call).await {
        Ok(response) => response.into_inner(),
        Err(status) if status.code() == Code::Unimplemented => {
            let why = "is of an earlier release, which cannot show stages, timings or remarks";
            return Err(Error::new(Fault::Service, format!("the daemon at {} {why}", link.address)));
        }
        Err(status) => return Err(Error::from_status(status)),
    };
    let mut inspection = Inspection::default();
    while let Some(message) = messages.message().await.map_err(Error::from_status)? {
        let InspectResponse { stage, ir, remark, end } = message;
        if let Some(folder) = &mut folder {
            stage.iter().try_for_each(|stage| folder.begin(stage))?;
            folder.append(&ir)?;
        }
        inspection.stages.extend(stage);
        inspection.remarks.extend(remark);
        if let Some(end) = end {
            folder.map(Folder::finish).transpose()?;
            inspection.stages.sort_by_key(|stage| stage.unit);
            // Units end in any order, and one unit's remarks come in the order of their making.
            inspection
                .remarks
                .sort_by_cached_key(|it| (it.file.clone(), it.line, it.column, it.function.clone()));
            inspection.remarks.dedup();
            return Ok(Inspection { end, ..inspection });
        }
    }
    Err(Error::new(Fault::Unavailable, "the report of the compile is cut short"))
}
