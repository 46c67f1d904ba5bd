import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Sends records with each codec to a topic of that name, and prints them as a group reads them:
 * `BOOTSTRAP GROUP COUNT CODEC...`.
 */
public class RoundTrip {
  public static void main(String[] args) throws Exception {
    int count = Integer.parseInt(args[2]);
    var codecs = List.of(args).subList(3, args.length);
    var config = Map.<String, Object>of("bootstrap.servers", args[0], "group.id", args[1]);
    try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(codecs);
      // By default a new group starts at the end, so it must find its place before anything is sent.
      while (consumer.assignment().isEmpty()) consumer.poll(Duration.ofMillis(100));
      consumer.assignment().forEach(consumer::position);
      for (var codec : codecs) send(args[0], codec, count);

      for (int left = count * codecs.size(); left > 0; ) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          var header = new String(record.headers().lastHeader("number").value(), UTF_8);
          System.out.println("read " + record.topic() + "/" + record.partition() + "/" + record.offset()
              + " " + record.key() + " " + header + " " + record.value());
          left--;
        }
      }
    }
  }

  private static void send(String bootstrap, String codec, int count) throws Exception {
    var config = Map.<String, Object>of("bootstrap.servers", bootstrap, "compression.type", codec);
    try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
      var replies = new ArrayList<Future<RecordMetadata>>();
      for (int number = 0; number < count; number++) {
        var value = number % 10 == 9 ? null : "v".repeat(number % 300);
        var record = new ProducerRecord<>(codec, "key" + number % 50, value);
        record.headers().add("number", String.valueOf(number).getBytes(UTF_8));
        replies.add(producer.send(record));
      }
      for (var reply : replies) {
        var stored = reply.get();
        System.out.println("sent " + codec + "/" + stored.partition() + "/" + stored.offset());
      }
    }
  }
}
