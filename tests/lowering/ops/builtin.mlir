module {
  func.func @f(%n: index) -> i64 {
    %bits = builtin.unrealized_conversion_cast %n : index to i64
    return %bits : i64
  }
}
