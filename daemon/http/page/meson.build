page = custom_target('page',
  input: files(
    'activity.js', 'api.js', 'calibration.js', 'chain.js', 'control.js', 'counts.js', 'dom.js',
    'icon.svg', 'index.html', 'input.js', 'main.js', 'measure.js', 'numbers.js', 'overlays.js',
    'page.css', 'pane.js', 'plot.js', 'recording.js', 'sets.js', 'spans.js', 'timeline.js', 'viewer.js'),
  output: 'files.c',
  command: [find_program('python3'), files('../../../tools/embed.py'), '@OUTPUT@', '@INPUT@'])
