// Writes a record to the topic, and resolves to all the topic's values as a new group reads them, up to that one.
const { Kafka, logLevel } = require('kafkajs');

async function roundTrip(brokers, value, sasl) {
  const kafka = new Kafka({ brokers, sasl, logLevel: logLevel.NOTHING });
  const [producer, consumer] = [kafka.producer(), kafka.consumer({ groupId: value, maxWaitTimeInMs: 100 })];
  await Promise.all([producer.connect(), consumer.connect()]);
  await producer.send({ topic: 'greetings', messages: [{ value }] });
  await consumer.subscribe({ topic: 'greetings', fromBeginning: true });
  const values = [];
  await new Promise((resolve, reject) => {
    const eachMessage = async ({ message }) => {
      values.push(String(message.value));
      if (values.at(-1) === value) resolve();
    };
    consumer.run({ eachMessage }).catch(reject);
  });
  await Promise.all([producer.disconnect(), consumer.disconnect()]);
  return values;
}

exports.roundTrip = roundTrip;

if (require.main === module) {
  roundTrip(process.argv[2].split(','), process.argv[3]).then((values) => console.log(values.join()));
}
