// targets: cpu:sapphirerapids,triple=x86_64-linux-gnu
func.func @f(%i: index, %halves: memref<16x32xbf16>, %bytes: memref<16x64xi8>, %floats: memref<16x16xf32>, %words: memref<16x16xi32>) {
  %0 = amx.tile_load %halves[%i, %i] : memref<16x32xbf16> into !amx.tile<16x32xbf16>
  %1 = amx.tile_zero : !amx.tile<16x16xf32>
  %2 = amx.tile_mulf %0, %0, %1 : !amx.tile<16x32xbf16>, !amx.tile<16x32xbf16>, !amx.tile<16x16xf32>
  amx.tile_store %floats[%i, %i], %2 : memref<16x16xf32>, !amx.tile<16x16xf32>
  %3 = amx.tile_load %bytes[%i, %i] : memref<16x64xi8> into !amx.tile<16x64xi8>
  %4 = amx.tile_zero : !amx.tile<16x16xi32>
  %5 = amx.tile_muli %3 zext, %3, %4 : !amx.tile<16x64xi8>, !amx.tile<16x64xi8>, !amx.tile<16x16xi32>
  amx.tile_store %words[%i, %i], %5 : memref<16x16xi32>, !amx.tile<16x16xi32>
  return
}
