import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.Arrays;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;

/** Loads a catalogue into its heap before it listens. A request takes CPU, then waits as if for a database. */
public class Server {
  static final Duration START_UP = Duration.ofSeconds(2);
  static final Duration WORK = Duration.ofMillis(4);
  static final Duration WAIT = Duration.ofMillis(10);
  static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
  /** 160 MiB, which needs a memory limit of over 400Mi at the share that image.json gives the heap. */
  static final int[][] CATALOGUE = new int[40 * 1024][1024];

  public static void main(String[] args) throws IOException {
    compute(START_UP);
    HttpServer server = HttpServer.create(new InetSocketAddress(8080), 128);
    server.createContext("/healthz", Server::answer);
    server.createContext("/work", exchange -> {
      compute(WORK);
      LockSupport.parkNanos(WAIT.toNanos());
      answer(exchange);
    });
    server.setExecutor(Executors.newFixedThreadPool(16));
    server.start();
    System.out.printf("listening, with a heap of at most %d MiB%n", Runtime.getRuntime().maxMemory() >> 20);
  }

  /** Counts CPU time, so that the cost is the same on every machine, and a throttled container takes longer. */
  static void compute(Duration cpu) {
    ThreadLocalRandom random = ThreadLocalRandom.current();
    for (long end = THREADS.getCurrentThreadCpuTime() + cpu.toNanos(); THREADS.getCurrentThreadCpuTime() < end; ) {
      int[] page = CATALOGUE[random.nextInt(CATALOGUE.length)];
      for (int i = 0; i < page.length; i++) {
        page[i] = random.nextInt();
      }
      Arrays.sort(page);
    }
  }

  static void answer(HttpExchange exchange) throws IOException {
    exchange.sendResponseHeaders(200, -1);
    exchange.close();
  }
}
