// The ops that upstream translates with code of their own, and not by a table.
llvm.comdat @groups { llvm.comdat_selector @any any }
llvm.mlir.global @count(0 : i32) comdat(@groups::@any) : i32
llvm.mlir.alias external @tally : i32 {
  %count = llvm.mlir.addressof @count : !llvm.ptr
  llvm.return %count : !llvm.ptr
}
llvm.mlir.global_ctors ctors = [@nothing], priorities = [0 : i32], data = [#llvm.zero]
llvm.mlir.global_dtors dtors = [@nothing], priorities = [0 : i32], data = [#llvm.zero]
llvm.mlir.ifunc external @chosen : !llvm.func<void ()>, !llvm.ptr @choose
llvm.func @__gxx_personality_v0(...) -> i32
llvm.func @nothing() { llvm.return }
llvm.func @choose() -> !llvm.ptr {
  %local = llvm.dso_local_equivalent @nothing : !llvm.ptr
  llvm.return %local : !llvm.ptr
}
llvm.func @f(%n: i32, %holds: i1) attributes {personality = @__gxx_personality_v0} {
  llvm.inline_asm has_side_effects "nop", "" : () -> ()
  llvm.switch %n : i32, ^test [1: ^jump]
^test:
  llvm.cond_br %holds, ^jump, ^try
^jump:
  %target = llvm.blockaddress <function = @f, tag = <id = 0>> : !llvm.ptr
  llvm.indirectbr %target : !llvm.ptr, [^try]
^try:
  llvm.blocktag <id = 0>
  llvm.invoke @nothing() to ^end unwind ^catch : () -> ()
^catch:
  %thrown = llvm.landingpad cleanup : !llvm.struct<(ptr, i32)>
  llvm.resume %thrown : !llvm.struct<(ptr, i32)>
^end:
  llvm.call @nothing() : () -> ()
  llvm.br ^return
^return:
  llvm.return
}
