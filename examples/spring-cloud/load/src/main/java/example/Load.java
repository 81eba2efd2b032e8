package example;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.time.LocalTime;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/** Repeats requests at a steady rate, and counts what fails. */
public class Load {
    private final ScheduledExecutorService clock = Executors.newSingleThreadScheduledExecutor();
    // Unbounded, so that requests to a dead address do not slow the rest and hide failures.
    private final ExecutorService senders = Executors.newCachedThreadPool();
    private final AtomicLong sent = new AtomicLong();
    private final AtomicLong failed = new AtomicLong();

    public void add(Runnable request, int perSecond) {
        // The first call subscribes to the service. Many first calls at once would time out.
        send(request);
        clock.scheduleAtFixedRate(() -> senders.execute(() -> send(request)), 0, 1000 / perSecond, TimeUnit.MILLISECONDS);
    }

    /** Answers GET /counts with the requests that have failed, and all that have ended. */
    public void serveCounts() throws IOException {
        var server = HttpServer.create(new InetSocketAddress(8080), 0);
        server.createContext("/counts", exchange -> {
            try (exchange) {
                var counts = (failed + " " + sent + "\n").getBytes(StandardCharsets.UTF_8);
                exchange.sendResponseHeaders(200, counts.length);
                exchange.getResponseBody().write(counts);
            }
        });
        server.start();
    }

    private void send(Runnable request) {
        try {
            request.run();
        } catch (RuntimeException failure) {
            failed.incrementAndGet();
            System.out.println(LocalTime.now() + " Request failed: " + failure);
        }
        sent.incrementAndGet();
    }
}
