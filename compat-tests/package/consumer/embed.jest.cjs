// Run by Jest, whose sandbox has a `require`, a `process` and timers of its own.
const { startBroker } = require('quorate');
const { roundTrip } = require('./round-trip.cjs');

test('the broker starts under fake timers, and serves a client inside the sandbox', async () => {
  jest.useFakeTimers();
  const broker = await startBroker();
  jest.useRealTimers();
  try {
    expect(await roundTrip(broker.bootstrapServers, 'hello')).toEqual(['hello']);
  } finally {
    await broker.stop();
  }
}, 120_000);
