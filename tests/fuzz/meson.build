# A target's name, its source and the reader that it drives. seeds.py has inputs under that name.
targets = [
  ['header', 'header.c', ''],
  ['endpoint', 'endpoint.c', ''],
  ['certificate', 'certificate.c', ''],
  ['codec', 'codec.c', ''],
  ['dialect', 'dialect.c', 'NULL'],
  ['spec', 'spec.c', ''],
  ['npy', 'image.c', 'fl_npy_read'],
  ['npz', 'image.c', 'fl_npz_read'],
  ['his', 'image.c', 'fl_his_read'],
  ['list', 'text.c', 'read_plain'],
  ['areadetector', 'text.c', 'fl_areadetector_read'],
  ['bpm', 'text.c', 'fl_bpm_read'],
]
foreach name : dialect_names
  targets += [[name, 'dialect.c', '&fl_dialect_' + name]]
endforeach
fuzzers = []
foreach target : targets
  fuzzers += executable('fuzz-' + target[0], target[1], 'fuzz.c', c_args: '-DREADER=' + target[2],
    link_args: '-fsanitize=fuzzer', dependencies: [files_dep, dialects])
endforeach

fuzzers += executable('fuzz-set', 'set.c', 'fuzz.c', set_sources,
  '../../kernels/calibration/calibration.c', '../../kernels/calibration/reference.c',
  '../../kernels/calibration/jungfrau.c', '../../kernels/calibration/response.c',
  link_args: '-fsanitize=fuzzer', dependencies: [files_dep, wire, dependency('zlib')])
fuzzers += executable('fuzz-chain', 'chain.c', 'fuzz.c', link_args: '-fsanitize=fuzzer',
  dependencies: [files_dep, chain_compiler])
fuzzers += executable('fuzz-expression', 'expression.c', 'fuzz.c', link_args: '-fsanitize=fuzzer',
  dependencies: [files_dep, chain_compiler])
alias_target('fuzzers', fuzzers)
