// The image's health check. It cannot see the broker's flags or file, so it tries both protocols.
'use strict';

const port = process.env.QUORATE_HTTP_LISTENER?.split(':').at(-1) || 9644;
// The certificate names the public host, and nothing secret is sent.
const request = { host: '127.0.0.1', port, path: '/readyz', rejectUnauthorized: false };

function ask(protocol, onError) {
  const conclude = ({ statusCode }) => {
    console.log(`/readyz answered ${statusCode}`);
    process.exit(statusCode === 200 ? 0 : 1);
  };
  require(`node:${protocol}`).get(request, conclude).on('error', onError);
}

ask('http', () =>
  ask('https', (error) => {
    console.log(error.message);
    process.exit(1);
  }),
);
