//! Putting a snapshot in a folder's place. It is built apart and then swapped in, so no reader finds files of two.

use super::{
    blocking,
    remote::{FILES_AT_ONCE, Remote},
    scan::{self, Listing, STAGING_PREFIX},
    tree::{Blob, Node, Snapshot},
};
use crate::Error;
use futures_util::{StreamExt, TryStreamExt, stream};
use kiln_proto::{Digest, Fault, local};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use std::{
    collections::{HashMap, HashSet},
    env,
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt, symlink},
    path::{Path, PathBuf},
};

/// A restore removes what the snapshot lacks, so a slip of the hand must not name a folder that holds much else.
/// `folder` is canonical.
fn check_place(folder: &Path, listing: &Listing, wanted: &Snapshot) -> Result<(), Error> {
    let kept = [
        (env::home_dir(), "your home folder"),
        (local::default_dir(), "kiln's own cache"),
        (Some(env::temp_dir()), "the temporary folder"),
        (env::current_dir().ok().and_then(|here| Some(here.parent()?.into())), "the working folder"),
    ];
    let holds = |path: &PathBuf| path.canonicalize().is_ok_and(|path| path.starts_with(folder));
    let is_lost_repository =
        |name: &PathBuf| name.ends_with(".git") && !wanted.0.contains_key(&*name.to_string_lossy());
    let held = kept.into_iter().find_map(|(path, what)| path.filter(holds).map(|_| what));
    match held.or(listing.iter().any(|(name, _)| is_lost_repository(name)).then_some("a git repository")) {
        Some(what) => {
            let why = format!("a restore would remove all else in {}, which holds {what}", folder.display());
            Err(Error::new(Fault::Request, why))
        }
        None => Ok(()),
    }
}

/// The new folder while it is built. Dropping it removes that, or the old one whose place it has taken.
struct Staging {
    folder: PathBuf,
    /// It holds `new`, and `old` after a move.
    work: PathBuf,
    /// On the old folder and the new one, so that the next restore waits whichever it finds.
    locks: Vec<File>,
}

/// Gives the blobs that had to be downloaded.
pub async fn install(remote: &Remote<'_>, snapshot: &Snapshot, folder: &Path) -> Result<Vec<Blob>, Error> {
    let (wanted, folder) = (snapshot.clone(), folder.to_owned());
    let begun = blocking(move || {
        let unwritable = |error| Error::file("write", &folder, error);
        let folder = fs::create_dir_all(&folder).and_then(|()| folder.canonicalize()).map_err(unwritable)?;
        // Before anything is made in it or beside it, and again with what it holds.
        check_place(&folder, &Listing::new(), &wanted)?;
        let staging = Staging::begin(folder).map_err(unwritable)?;
        Ok(staging.reuse(&wanted)?.map(|built| (staging, built, wanted)))
    });
    let Some((staging, mut built, wanted)) = begun.await? else { return Ok(Vec::new()) };

    let mut missing = Vec::new();
    for (name, blob, is_executable) in snapshot.files() {
        built.entry(blob).or_insert_with(|| {
            missing.push((staging.path(name), blob, is_executable));
            staging.path(name)
        });
    }
    let download = |(path, blob, is_executable): (PathBuf, Blob, bool)| async move {
        let mut file = create(&path, is_executable).map_err(|error| Error::file("write", &path, error))?;
        if blob.size > 0 { remote.download(blob, &mut file, &path).await } else { Ok(()) }
    };
    stream::iter(missing.clone()).map(Ok).try_for_each_concurrent(FILES_AT_ONCE, download).await?;

    blocking(move || {
        let finished = staging.copy_twins(&wanted, &built).and_then(|()| staging.swap());
        finished.map_err(|error| Error::file("write", &staging.folder, error))
    })
    .await?;
    Ok(missing.into_iter().map(|(_, blob, _)| blob).filter(|blob| blob.size > 0).collect())
}

/// The umask narrows its mode.
fn create(path: &Path, is_executable: bool) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(if is_executable { 0o777 } else { 0o666 }).open(path)
}

fn copy(from: &Path, to: &Path, is_executable: bool) -> io::Result<()> {
    io::copy(&mut File::open(from)?, &mut create(to, is_executable)?).map(drop)
}

/// Says too whether that worked. NFS locks no folders.
fn locked(folder: &Path) -> io::Result<(File, bool)> {
    let file = File::open(folder)?;
    let is_locked = file.lock().is_ok();
    Ok((file, is_locked))
}

fn clear(path: &Path) -> io::Result<()> {
    fs::remove_dir_all(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl Staging {
    /// Waits for any other restore to the folder, and clears away what one that was killed has left. Without a lock,
    /// the folder for the work stands in for one, and the second restore fails.
    fn begin(folder: PathBuf) -> io::Result<Staging> {
        let (lock, is_locked, own) = loop {
            let (lock, is_locked) = locked(&folder)?;
            let own = lock.metadata()?;
            if own.ino() == folder.metadata()?.ino() {
                break (lock, is_locked, own);
            }
        };
        let name =
            format!("{STAGING_PREFIX}{:.16}", Digest::of(folder.as_os_str().as_encoded_bytes()).to_string());
        let make = |parent: &Path| {
            let work = parent.join(&name);
            if is_locked {
                clear(&work)?;
            }
            fs::create_dir(&work).map(|()| work.clone()).map_err(|error| match error.kind() {
                io::ErrorKind::AlreadyExists => io::Error::new(
                    error.kind(),
                    format!("another restore is at work; if none is, remove {}", work.display()),
                ),
                _ => error,
            })
        };
        // A mount point cannot be swapped, and the user's shell would be left in a folder that is gone.
        let is_movable = |parent: &&Path| {
            parent.metadata().is_ok_and(|parent| parent.dev() == own.dev())
                && !is_mount_point(&folder)
                && !env::current_dir().is_ok_and(|here| here == folder)
        };
        let work = match folder.parent().filter(is_movable).map(make) {
            Some(Err(error)) if error.kind() == io::ErrorKind::AlreadyExists => return Err(error),
            Some(Ok(work)) => work,
            _ => make(&folder)?,
        };
        let mut staging = Staging { folder, work, locks: vec![lock] };
        fs::create_dir(staging.path(""))
            .and_then(|()| fs::set_permissions(staging.path(""), own.permissions()))?;
        staging.locks.push(locked(&staging.path(""))?.0);
        Ok(staging)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.work.join("new").join(name)
    }

    /// Builds all that needs no download, and gives a new file for each content that the folder had. `None` where the
    /// folder is the snapshot already.
    fn reuse(&self, wanted: &Snapshot) -> Result<Option<HashMap<Blob, PathBuf>>, Error> {
        let sizes: HashSet<_> = wanted.files().map(|(_, blob, _)| blob.size).collect();
        let (listing, mut held, mut matches) = (scan::list(&self.folder)?, HashMap::new(), 0);
        check_place(&self.folder, &listing, wanted)?;
        for (name, metadata) in
            listing.iter().filter(|(_, file)| !file.is_file() || sizes.contains(&file.len()))
        {
            let (path, name) = (self.folder.join(name), name.to_string_lossy());
            let Ok(Some(node)) = scan::read_node(&path, &name, metadata) else { continue };
            matches += usize::from(wanted.0.get(&*name) == Some(&node));
            if let Node::File { blob, .. } = node {
                held.insert(blob, path);
            }
        }
        if matches == listing.len() && matches == wanted.0.len() {
            return Ok(None);
        }
        let mut built = HashMap::new();
        for (name, node) in &wanted.0 {
            let path = self.path(name);
            let made = match node {
                Node::Folder => fs::create_dir(&path),
                Node::Link(target) => symlink(target, &path),
                Node::File { blob, is_executable } => match held.remove(blob) {
                    // Its owner may have changed it since.
                    Some(old)
                        if copy(&old, &path, *is_executable).and_then(|()| scan::hash(&path)).ok()
                            != Some(*blob) =>
                    {
                        fs::remove_file(&path).or(Ok(()))
                    }
                    Some(_) => Ok(_ = built.insert(*blob, path.clone())),
                    None => Ok(()),
                },
            };
            made.map_err(|error| Error::file("write", &path, error))?;
        }
        Ok(Some(built))
    }

    /// The files whose content another has.
    fn copy_twins(&self, wanted: &Snapshot, built: &HashMap<Blob, PathBuf>) -> io::Result<()> {
        let mut twins = wanted.files().filter(|(name, blob, _)| built[blob] != self.path(name));
        twins.try_for_each(|(name, blob, is_executable)| copy(&built[&blob], &self.path(name), is_executable))
    }

    /// In one step where that is possible. Otherwise all that is old goes before anything new comes.
    fn swap(&self) -> io::Result<()> {
        let (new, old) = (self.path(""), self.work.join("old"));
        if renameat_with(CWD, &new, CWD, &self.folder, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
        let move_all = |from: &Path, to: &Path| {
            let entries: Vec<_> = fs::read_dir(from)?.collect::<io::Result<_>>()?;
            let mut entries = entries.iter().filter(|entry| entry.path() != self.work);
            entries.try_for_each(|entry| fs::rename(entry.path(), to.join(entry.file_name())))
        };
        fs::create_dir(&old)?;
        move_all(&self.folder, &old).inspect_err(|_| drop(move_all(&old, &self.folder)))?;
        move_all(&new, &self.folder).inspect_err(|_| {
            let _ = move_all(&self.folder, &new).and_then(|()| move_all(&old, &self.folder));
        })
    }
}

/// Also for a bind mount of the same file system.
fn is_mount_point(folder: &Path) -> bool {
    use rustix::fs::{AtFlags, StatxAttributes, StatxFlags, statx};
    statx(CWD, folder, AtFlags::empty(), StatxFlags::empty())
        .is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = clear(&self.work);
    }
}
