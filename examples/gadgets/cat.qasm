OPENQASM 3.0;
include "stdgates.inc";
// A four-qubit cat state, made again until its ends agree.
qubit[4] data;
qubit[1] verifier;
bit[1] differ;

x verifier[0];
differ[0] = measure verifier[0];
while (differ[0]) {
  reset data;
  reset verifier;
  h data[0];
  cx data[0], data[1];
  cx data[1], data[2];
  cx data[2], data[3];
  cx data[0], verifier[0];
  cx data[3], verifier[0];
  differ[0] = measure verifier[0];
}
