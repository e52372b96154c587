; Ends the process with a message, unless a test of `--checks` holds.

declare i32 @fflush(ptr)
declare i32 @dprintf(i32, ptr, ...)
declare i32 @raise(i32)

define internal void @kiln.check.failed(ptr %format, i64 %a, i64 %b, i64 %c) cold noinline noreturn {
  call i32 @fflush(ptr null)
  call i32 (i32, ptr, ...) @dprintf(i32 2, ptr %format, i64 %a, i64 %b, i64 %c)
  ; SIGABRT. The module may have an `abort` of its own, as a program does.
  call i32 @raise(i32 6)
  call void @llvm.trap()
  unreachable
}

define void @kiln.check(i1 %holds, ptr %format, i64 %a, i64 %b, i64 %c) alwaysinline {
  br i1 %holds, label %done, label %failed
failed:
  call void @kiln.check.failed(ptr %format, i64 %a, i64 %b, i64 %c)
  unreachable
done:
  ret void
}
