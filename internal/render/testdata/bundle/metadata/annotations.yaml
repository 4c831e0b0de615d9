annotations:
  operators.operatorframework.io.bundle.package.v1: gears
