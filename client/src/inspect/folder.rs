//! The folder of a compile's stages. Every path in it is made here, of numbers and harmless letters.
//!
//! ```text
//! NN-STAGE.LANGUAGE             what is done to the whole module
//! unit-NNN/NN-STAGE.LANGUAGE    and to each unit
//! replay.sh
//! .kiln-stages                  those paths, one a line, so that the next inspection removes them and nothing else
//! ```

use super::script::Script;
use crate::{Error, Fault, Module};
use kiln_proto::v1::Stage;
use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

const LIST: &str = ".kiln-stages";
const SCRIPT: &str = "replay.sh";
const MAX_NAME_CHARS: usize = 80;

pub struct Folder {
    dir: PathBuf,
    list: File,
    units: HashMap<Option<u32>, Unit>,
    /// For the IR that comes next.
    file: Option<File>,
    script: Script,
}

#[derive(Default)]
struct Unit {
    files: u32,
    /// The path of the latest in each language.
    latest: HashMap<String, String>,
}

fn harmless(name: &str) -> String {
    let keep = |c: char| if c.is_ascii_alphanumeric() || "+-_".contains(c) { c } else { '_' };
    name.chars().take(MAX_NAME_CHARS).map(keep).collect()
}

/// Whether it is a path that [`Folder::create`] could have been given, and leads through no link.
fn is_own(dir: &Path, path: &str) -> bool {
    let (unit, name) = path.split_once('/').map_or((None, path), |(unit, name)| (Some(unit), name));
    let is_folder = |unit| dir.join(unit).symlink_metadata().is_ok_and(|it| it.is_dir());
    unit.is_none_or(|unit| unit.starts_with("unit-") && is_folder(unit))
        && !name.contains('/')
        && (name == SCRIPT || name.starts_with(|c: char| c.is_ascii_digit()))
}

impl Folder {
    pub fn open(dir: &Path, input: &Module) -> Result<Folder, Error> {
        fs::create_dir_all(dir).map_err(|error| Error::file("make the folder", dir, error))?;
        let listed = fs::read_to_string(dir.join(LIST)).unwrap_or_default();
        let earlier =
            Vec::from_iter(listed.lines().filter(|path| is_own(dir, path)).map(|path| dir.join(path)));
        if earlier.iter().any(|path| input.is_from(path)) {
            let why =
                format!("{} is among the stages in {}, which would be replaced", input.name(), dir.display());
            return Err(Error::new(Fault::Request, why));
        }
        // Whatever stays is found when its name is needed.
        for path in earlier.into_iter().chain([dir.join(LIST)]) {
            let _ = fs::remove_file(&path);
            let _ = path.parent().filter(|unit| *unit != dir).map(fs::remove_dir);
        }
        let list =
            File::create_new(dir.join(LIST)).map_err(|error| Error::file("write", &dir.join(LIST), error))?;
        Ok(Folder { dir: dir.into(), list, units: HashMap::new(), file: None, script: Script::default() })
    }

    /// It follows no link, and replaces nothing.
    fn create(&mut self, path: &str, mode: u32) -> Result<File, Error> {
        let whole = self.dir.join(path);
        let mut create = || {
            path.split_once('/').map(|(unit, _)| fs::create_dir(self.dir.join(unit)));
            is_own(&self.dir, path).then_some(()).ok_or(io::ErrorKind::NotADirectory)?;
            let file = File::options().write(true).create_new(true).mode(mode).open(&whole)?;
            self.list.write_all(format!("{path}\n").as_bytes()).map(|()| file)
        };
        create().map_err(|error| Error::file("write", &whole, error))
    }

    pub fn begin(&mut self, stage: &Stage) -> Result<(), Error> {
        let unit = self.units.entry(stage.unit).or_default();
        let folder = stage.unit.map(|number| format!("unit-{number:03}/")).unwrap_or_default();
        let stem = format!("{folder}{:02}-{}", unit.files, harmless(&stage.name));
        let has_ir = !stage.language.is_empty();
        if let Some(stock) = stage.stock.as_ref().filter(|_| has_ir || stage.failed) {
            self.script.add(stock, &unit.latest, &stem);
        }
        self.file = None;
        if has_ir {
            let path = format!("{stem}.{}", harmless(&stage.language));
            unit.files += 1;
            unit.latest.insert(stage.language.clone(), path.clone());
            self.file = Some(self.create(&path, 0o666)?);
        }
        Ok(())
    }

    pub fn append(&mut self, ir: &[u8]) -> Result<(), Error> {
        let written = self.file.as_mut().map_or(Ok(()), |file| file.write_all(ir));
        written.map_err(|error| Error::file("write in", &self.dir, error))
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.file = Some(self.create(SCRIPT, 0o777)?);
        self.append(self.script.text().as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kiln_proto::v1::StockRun;
    use std::process::Command;

    #[test]
    fn a_servers_names_stay_text_and_inside_the_folder() {
        let outer = tempfile::tempdir().unwrap();
        let (dir, kept) = (outer.path().join("stages"), outer.path().join("0-kept"));
        fs::create_dir(&dir).unwrap();
        fs::write(&kept, "").unwrap();
        std::os::unix::fs::symlink("..", dir.join("unit-007")).unwrap();
        fs::write(dir.join(LIST), format!("../0-kept\nunit-007/0-kept\n{}\n", kept.display())).unwrap();

        let (mut folder, odd) =
            (Folder::open(&dir, &Module::new("k", "")).unwrap(), "/../../'$(touch x)\n\0");
        let stage = |language: &str, tool: &str| Stage {
            name: odd.into(),
            language: language.into(),
            stock: Some(StockRun { tool: tool.into(), passes: odd.into(), ..Default::default() }),
            ..Default::default()
        };
        for stage in [stage("mlir", ""), stage(odd, "mlir-opt"), stage("mlir", "touch")] {
            folder.begin(&stage).unwrap();
        }
        assert!(folder.begin(&Stage { unit: Some(7), ..stage("mlir", "") }).is_err());
        folder.finish().unwrap();
        let ran = Command::new("sh").arg(dir.join(SCRIPT)).env("MLIR_OPT", "echo").output().unwrap();
        assert!(String::from_utf8_lossy(&ran.stdout).contains("=/../../'$(touch x)\n"), "{ran:?}");
        assert_eq!((fs::read_dir(outer.path()).unwrap().count(), dir.join("x").exists()), (2, false));
    }
}
