admission = declare_dependency(
  dependencies: [wire, zmq],
  link_with: static_library('admission', 'common/admission.c', dependencies: [wire, zmq],
    gnu_symbol_visibility: 'hidden'))

subdir('lib')
subdir('ctl')
subdir('sim')
