import java.util.List;
import java.util.Map;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.processor.StateRestoreListener;

/** Counts the words of the topic `lines` into the topic `totals`, until SIGTERM: `BOOTSTRAP STATE_DIR`. */
public class WordCount {
  public static void main(String[] args) {
    var builder = new StreamsBuilder();
    builder.<String, String>stream("lines")
        .flatMapValues(line -> List.of(line.split(" ")))
        .groupBy((key, word) -> word, Grouped.as("words"))
        .count(Materialized.as("counts"))
        .toStream()
        .mapValues(count -> count.toString())
        .to("totals");

    var streams = new KafkaStreams(builder.build(), new StreamsConfig(Map.of(
        "bootstrap.servers", args[0],
        "state.dir", args[1],
        "application.id", "count",
        "processing.guarantee", "exactly_once_v2",
        "default.key.serde", Serdes.StringSerde.class,
        "default.value.serde", Serdes.StringSerde.class,
        // Without a cache every step of a count is sent, so one that is lost or repeated shows.
        "statestore.cache.max.bytes", 0,
        "repartition.purge.interval.ms", 1000)));
    streams.setStateListener((state, before) -> {
      System.out.println("state " + state);
      if (state == KafkaStreams.State.ERROR) Runtime.getRuntime().halt(1);
    });
    streams.setGlobalStateRestoreListener(new RestorePrinter());
    // A member that does not leave keeps its successor waiting for the session timeout.
    var leaving = CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP);
    Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(leaving)));
    streams.start();
  }

  private static class RestorePrinter implements StateRestoreListener {
    @Override
    public void onRestoreStart(TopicPartition partition, String store, long startOffset, long endOffset) {}

    @Override
    public void onBatchRestored(TopicPartition partition, String store, long endOffset, long count) {}

    @Override
    public void onRestoreEnd(TopicPartition partition, String store, long count) {
      System.out.println("restored " + partition.partition() + " " + count);
    }
  }
}
