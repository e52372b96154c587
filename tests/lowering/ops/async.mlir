async.func @later(%x: f32) -> !async.value<f32> {
  async.return %x : f32
}
func.func @f(%x: f32, %n: index) -> f32 {
  %given = async.call @later(%x) : (f32) -> !async.value<f32>
  %token, %value = async.execute(%given as %y: !async.value<f32>) -> !async.value<f32> {
    async.yield %y : f32
  }
  %group = async.create_group %n : !async.group
  async.add_to_group %token, %group : !async.token
  async.await_all %group
  %z = async.await %value : !async.value<f32>
  return %z : f32
}

// -----
func.func @runtime(%x: f32) -> (f32, i1) {
  %threads = async.runtime.num_worker_threads : index
  %group = async.runtime.create_group %threads : !async.group
  %token = async.runtime.create : !async.token
  async.runtime.add_to_group %token, %group : !async.token
  async.runtime.set_error %token : !async.token
  %failed = async.runtime.is_error %token : !async.token
  %value = async.runtime.create : !async.value<f32>
  async.runtime.store %x, %value : !async.value<f32>
  async.runtime.set_available %value : !async.value<f32>
  async.runtime.await %value : !async.value<f32>
  %y = async.runtime.load %value : !async.value<f32>
  return %y, %failed : f32, i1
}

// -----
func.func @coroutine(%token: !async.token, %p: !llvm.ptr) {
  %id, %handle, %state = builtin.unrealized_conversion_cast %p : !llvm.ptr to !async.coro.id, !async.coro.handle, !async.coro.state
  async.coro.id // refused
  async.coro.begin %id // refused
  async.coro.save %handle // refused
  async.coro.free %id, %handle // refused
  async.coro.end %handle // refused
  async.runtime.resume %handle // refused
  async.runtime.await_and_resume %token, %handle : !async.token // refused
  async.runtime.add_ref %token {count = 1 : i64} : !async.token // refused
  async.runtime.drop_ref %token {count = 1 : i64} : !async.token // refused
  async.coro.suspend %state, ^next, ^next, ^next ^next: // refused
  return
}
