// `require('quorate')`. It has Node.js itself load the ES module, even where `require` is a test runner's own. Jest's
// cannot load one, and inside its sandbox the broker would get fake timers and a second set of built-in classes.
'use strict';
const { runInThisContext } = require('node:vm');

// The sandbox's `process` is a copy, which says that `require` cannot load ES modules.
const realProcess = runInThisContext('process');

if (!realProcess.features.require_module)
  throw new Error(`require('quorate') needs Node.js 20.19 or 22.12; on ${process.version}, use import('quorate')`);

const { createRequire } = realProcess.getBuiltinModule('node:module');

module.exports = { ...createRequire(__filename)('./index.js') };
