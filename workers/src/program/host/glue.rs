//! What joins the host's code to the loader's table. It is the same in every program.
//!
//! `kiln_enter` keeps the table for its thread, and calls a function or a kernel. Where an entry of the table fails, it
//! returns at once, past all frames between. The loader frees what those held.

use super::table::FUNCTIONS;
use crate::program::code::list;

/// What the host's `memref.alloc` and `memref.dealloc` call.
pub const ALLOCATOR: [&str; 2] = ["kiln.allocate_memory", "kiln.free_memory"];

/// No C library's `jmp_buf` is larger than the first field.
const FIXED: &str = "
%frame = type { [128 x i64], ptr, ptr }
@frame = internal thread_local global ptr null

declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn

define i64 @kiln_enter(ptr %table, ptr %call, ptr %function, ptr %a, ptr %b, ptr %c, ptr %d, ptr %e) {
  %own = alloca %frame, align 16
  %place = call ptr @llvm.threadlocal.address(ptr @frame)
  %outer = load ptr, ptr %place
  %table_at = getelementptr %frame, ptr %own, i64 0, i32 1
  %call_at = getelementptr %frame, ptr %own, i64 0, i32 2
  store ptr %table, ptr %table_at
  store ptr %call, ptr %call_at
  store ptr %own, ptr %place
  %failed = call i32 @_setjmp(ptr %own) returns_twice
  %is_first = icmp eq i32 %failed, 0
  br i1 %is_first, label %run, label %leave
run:
  call void %function(ptr %a, ptr %b, ptr %c, ptr %d, ptr %e)
  br label %leave
leave:
  store ptr %outer, ptr %place
  %status = sext i32 %failed to i64
  ret i64 %status
}

define internal i64 @through_table(i64 %number, i64 %a, i64 %b, i64 %c, i64 %d) alwaysinline {
  %place = call ptr @llvm.threadlocal.address(ptr @frame)
  %own = load ptr, ptr %place
  %table_at = getelementptr %frame, ptr %own, i64 0, i32 1
  %call_at = getelementptr %frame, ptr %own, i64 0, i32 2
  %table = load ptr, ptr %table_at
  %call = load ptr, ptr %call_at
  %entry_at = getelementptr ptr, ptr %table, i64 %number
  %entry = load ptr, ptr %entry_at
  %result = call i64 %entry(ptr %call, i64 %a, i64 %b, i64 %c, i64 %d)
  %failed = icmp slt i64 %result, 0
  br i1 %failed, label %leave, label %go_on
leave:
  call void @_longjmp(ptr %own, i32 -1)
  unreachable
go_on:
  ret i64 %result
}

; Lowering calls it where a check of its own fails. No message has the number 0.
define hidden void @abort() {
  call i64 @kiln.fail(i64 0, i64 0, i64 0)
  unreachable
}
";

/// LLVM IR.
pub fn source() -> String {
    let define = |(number, (name, words)): (usize, (&str, usize))| {
        let own = Vec::from_iter((0..words).map(|nth| format!("i64 %word{nth}")));
        let passed = list(own.iter().map(String::as_str).chain(["i64 poison"; 4]).take(4));
        format!(
            "define hidden i64 @kiln.{name}({}) {{\n%result = call i64 @through_table(i64 {number}, {passed})\nret i64 %result\n}}\n",
            list(&own)
        )
    };
    [FIXED.into()].into_iter().chain(FUNCTIONS.into_iter().enumerate().map(define)).collect()
}
