//! `kiln dir`. `diff` says whether two folders are equal.

use crate::{daemon, guarded, key_of};
use kiln_tests::{Daemon, Run, modules::noise};
use std::{fs, os::unix::fs::symlink};

fn moved(daemon: &Daemon, verb: &str, name: &str, folder: &str) -> u64 {
    let report = daemon.kiln(["dir", verb, name, folder, "--json"]).ok().json();
    report[if verb == "save" { "files_sent" } else { "files_received" }].as_u64().unwrap()
}

fn are_equal(daemon: &Daemon, a: &str, b: &str) -> bool {
    Run::of(daemon.program("diff").args(["-r", "--no-dereference", a, b])).status == 0
}

#[test]
fn only_what_the_other_side_lacks_is_sent_and_a_restore_leaves_nothing_else() {
    let daemon = daemon(&[]);
    for (name, content) in
        [("a/large", &noise(1, 3 << 20)[..]), ("a/é \n/twin", b"1"), ("a/twin", b"1"), ("a/empty", b"")]
    {
        daemon.write(name, content);
    }
    daemon.script("a/run", "echo ran");
    fs::create_dir(daemon.path("a/nothing"))
        .and_then(|()| symlink("../twin", daemon.path("a/é \n/link")))
        .unwrap();
    assert_eq!([moved(&daemon, "save", "n", "a"), moved(&daemon, "save", "other", "a/")], [3, 0]);
    assert!(moved(&daemon, "restore", "n", "new/b") == 3 && are_equal(&daemon, "a", "new/b"));
    assert_eq!(Run::of(&mut daemon.program(daemon.path("new/b/run"))).ok().text(), "ran\n");

    fs::rename(daemon.path("a/large"), daemon.path("a/nothing/moved")).unwrap();
    daemon.write("a/twin", "2");
    daemon.write("new/b/stray/file", "of another snapshot");
    assert_eq!([moved(&daemon, "save", "n", "a"), moved(&daemon, "restore", "n", "new/b")], [1, 1]);
    assert!(are_equal(&daemon, "a", "new/b") && fs::read_dir(daemon.path("new")).unwrap().count() == 1);

    // The working folder stays the one that a shell is in.
    daemon.write("new/b/stray", "");
    let script = "cd new/b && \"$@\" dir restore n . && diff -r --no-dereference . ../../a";
    let kiln = daemon.command();
    Run::of(daemon.program("sh").args(["-c", script, "sh"]).arg(kiln.get_program()).args(kiln.get_args()))
        .ok();
}

#[test]
fn restores_that_race_each_other_and_saves_give_one_whole_snapshot() {
    let daemon = daemon(&[]);
    for (folder, number) in
        ["a", "b"].into_iter().flat_map(|folder| (0..20).map(move |number| (folder, number)))
    {
        daemon.write(format!("{folder}/{}/{folder}{number}", number % 3), format!("{folder}{number}"));
    }
    moved(&daemon, "save", "n", "a");
    for _ in 0..5 {
        let commands =
            [("restore", "out"), ("save", "b"), ("restore", "out"), ("save", "a"), ("restore", "out")];
        let running =
            commands.map(|(verb, folder)| Run::spawn(daemon.command().args(["dir", verb, "n", folder])));
        running.into_iter().for_each(|child| drop(Run::finish(child).ok()));
        assert!(are_equal(&daemon, "out", "a") || are_equal(&daemon, "out", "b"));
    }
}

#[test]
fn a_restore_that_cannot_be_whole_changes_nothing() {
    let (mut daemon, [_, reader]) = guarded(["admin", "read"], &[]);
    daemon.write("a/file", "saved");
    daemon.write("home/b/file", "mine");
    symlink("/etc", daemon.path("a/outside")).unwrap();
    assert!(daemon.kiln(["dir", "save", "n", "a"]).ok().stderr.contains("outside is left out"));
    daemon.kiln(["dir", "restore", "unknown", "home/b"]).fails(1, "no snapshot");
    Run::of(daemon.command().env("HOME", daemon.path("home")).args(["dir", "restore", "n", "home"]))
        .fails(2, "your home folder");
    daemon.write("work/below/.git/config", "");
    daemon.kiln(["dir", "restore", "n", "work/new/.."]).fails(2, "a git repository");
    Run::of(daemon.command().current_dir(daemon.path("home/b")).args(["dir", "restore", "n", ".."]))
        .fails(2, "the working folder");
    daemon.kiln(["dir", "save", "n", "missing"]).fails(2, "missing");
    daemon.kiln(["evict", &key_of(&daemon, &kiln::Digest::of(b"saved").to_string())]).ok();
    daemon.kiln(["dir", "restore", "n", "home/b"]).fails(1, "lost a part");
    assert_eq!(daemon.read("home/b/file"), b"mine");
    daemon.set("KILN_TOKEN", reader);
    daemon.kiln(["dir", "save", "n", "a"]).fails(3, "`write:dir`");
}

#[test]
fn a_folder_that_does_not_fit_is_refused() {
    let daemon = daemon(&["--max-size", "1MiB"]);
    (0..9).for_each(|seed| drop(daemon.write(format!("a/{seed}"), noise(seed, 200_000))));
    daemon.kiln(["dir", "save", "n", "a"]).fails(1, "does not fit");
}

#[test]
fn a_restore_in_place_that_fails_halfway_puts_the_old_files_back() {
    let daemon = daemon(&[]);
    for name in ["new/a", "new/b", "new/c", "old/x", "old/y", "out/x", "out/y"] {
        daemon.write(name, &name[4..]);
    }
    moved(&daemon, "save", "n", "new");
    let source = "#include <errno.h>\n#include <fcntl.h>\n#include <stdio.h>\n\
        int rename(const char *from, const char *to) {\n  static int calls;\n\
          return ++calls == 4 ? (errno = ENOSPC, -1) : renameat(AT_FDCWD, from, AT_FDCWD, to);\n}\n";
    let mut restore = daemon.command();
    restore.env("LD_PRELOAD", daemon.library("full.so", source)).current_dir(daemon.path("out"));
    Run::of(restore.args(["dir", "restore", "n", "."])).fails(3, "No space");
    assert!(are_equal(&daemon, "out", "old"));
}
