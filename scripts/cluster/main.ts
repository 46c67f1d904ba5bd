// `npm run cluster`: etcd and a node in each of three zones, on this machine, until Ctrl-C.
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { startCluster } from './cluster.js';

const USAGE = 'Usage: npm run cluster -- [--port 9092] [--data-dir data/cluster] [--set KEY=VALUE]...';

function readFlags() {
  try {
    return parseArgs({
      options: {
        'data-dir': { type: 'string', default: 'data/cluster' },
        port: { type: 'string', default: '9092' },
        set: { type: 'string', multiple: true, default: [] },
        help: { type: 'boolean' },
      },
    }).values;
  } catch (error) {
    console.error(`${(error as Error).message}\n${USAGE}`);
    process.exit(2);
  }
}

const values = readFlags();
if (values.help) {
  console.log(USAGE);
  process.exit(0);
}
const dataDir = resolve(values['data-dir']);
const firstPort = Number(values.port);
if (!Number.isInteger(firstPort) || firstPort < 1 || firstPort > 64_000) {
  console.error(`--port is "${values.port}", but must be a whole number from 1 to 64000`);
  process.exit(2);
}

// Fixed ports, because etcd and the clients both remember them from one run to the next. With the default, HTTP
// starts at 9644, as on a single node.
const HTTP_PORT_SHIFT = 552;
const PEER_PORT_SHIFT = 100;
let nextEtcdPort = firstPort + 200;

const cluster = await startCluster({
  args: values.set.flatMap((setting) => ['--set', setting]),
  etcd: { directory: dataDir, nextPort: () => Promise.resolve(nextEtcdPort++) },
  perNode: (nodeId) => ({
    dataDir: join(dataDir, `node-${nodeId}`),
    port: firstPort + nodeId,
    httpPort: firstPort + HTTP_PORT_SHIFT + nodeId,
    peerPort: firstPort + PEER_PORT_SHIFT + nodeId,
    onLine: (line) => console.log(`[node ${nodeId}] ${line}`),
  }),
}).catch((error: Error) => {
  console.error(`The cluster did not start: ${error.message}\nIf a port is taken, choose others with --port.`);
  process.exit(1);
});

// The listeners stay, because npm passes on a Ctrl-C that the terminal has already delivered.
const signalled = new Promise((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve));
console.log(`\nThe cluster is ready, with its data in ${dataDir}. Ctrl-C stops it.`);
console.table(cluster.nodes.map(({ address, httpUrl, pid }) => ({ kafka: address, http: httpUrl, pid })));
// The commands look for their token in ./data, where only a single node keeps it.
const [first] = cluster.nodes;
console.log(`npx quorate cluster status --url ${first!.httpUrl} --data-dir ${first!.dataDir}`);
console.log(`bootstrap.servers=${cluster.addresses.join(',')}`);

await signalled;
await Promise.all(cluster.nodes.map((node) => node.terminate()));
await cluster.stop();
