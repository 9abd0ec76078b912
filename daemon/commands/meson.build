# The list of commands, in the order of fluorod-ctl's help. NAME.c defines fl_command_NAME.
commands = [
  'status',
  'timing',
  'trace',
  'chain',
  'set',
  'cue',
  'image',
  'forget',
  'stages',
  'drain',
  'load',
  'unload',
  'calibrate',
  'cancel',
  'sets',
  'snapshot',
  'page',
  'record',
  'reload',
]

daemon_sources += files('calibrate_lag.c', 'calibrate_pedestal.c', 'list.c')
foreach name : commands
  daemon_sources += files(name + '.c')
endforeach
configure_file(output: 'names.h',
  configuration: {'FL_COMMAND_NAMES(X)': 'X(' + ') X('.join(commands) + ')'})
