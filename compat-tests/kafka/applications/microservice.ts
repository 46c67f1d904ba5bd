// A microservice and its client. It prints a line for each reply and event: `BOOTSTRAP`.
import 'reflect-metadata';
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientKafka, EventPattern, MessagePattern, type MicroserviceOptions, Transport } from '@nestjs/microservices';
import { firstValueFrom } from 'rxjs';

@Controller()
class Calculator {
  @MessagePattern('sum')
  sum({ terms }: { terms: number[] }): { total: number } {
    return { total: terms.reduce((total, term) => total + term, 0) };
  }

  @EventPattern('greeted')
  greeted({ name }: { name: string }): void {
    console.log(`event ${name}`);
  }
}

@Module({ controllers: [Calculator] })
class Application {}

const options = {
  client: { brokers: (process.argv[2] ?? '').split(',') },
  // connect() resolves before kafkajs has looked up the end of the log, so a quick reply could be skipped.
  subscribe: { fromBeginning: true },
};
const service = await NestFactory.createMicroservice<MicroserviceOptions>(Application, {
  transport: Transport.KAFKA,
  options,
});
await service.listen();

const client = new ClientKafka(options);
client.subscribeToResponseOf('sum');
await client.connect();
console.log('connected');

for (const terms of [[1, 2], [3, 4, 5], []]) {
  const { total } = await firstValueFrom(client.send<{ total: number }>('sum', { terms }));
  console.log(`reply ${total}`);
}
await firstValueFrom(client.emit('greeted', { name: 'Ada' }));
