!p = !ptr.ptr<#ptr.generic_space>
!m = memref<?xf32, #ptr.generic_space>
func.func @f(%m: !m, %offsets: vector<4xi64>, %mask: vector<4xi1>, %rest: vector<4xf32>) -> (!m, index) {
  %first = ptr.to_ptr %m : !m -> !p
  %size = ptr.type_offset f32 : index
  %second = ptr.ptr_add %first, %size : !p, index
  %x = ptr.load %second atomic acquire alignment = 4 : !p -> f32
  ptr.store volatile %x, %first : f32, !p
  %loaded = ptr.masked_load %second, %mask, %rest : !p -> vector<4xf32>
  %places = ptr.ptr_add %first, %offsets : !p, vector<4xi64>
  %gathered = ptr.gather %places, %mask, %loaded : vector<4x!p> -> vector<4xf32>
  ptr.scatter %gathered, %places, %mask : vector<4xf32>, vector<4x!p>
  ptr.masked_store %gathered, %first, %mask : vector<4xf32>, !p
  %null = ptr.constant #ptr.null : !p
  %address = ptr.ptr_diff %second, %null : !p -> index
  %metadata = ptr.get_metadata %m : !m
  %moved = ptr.from_ptr %second metadata %metadata : !p -> !m
  return %moved, %address : !m, index
}
