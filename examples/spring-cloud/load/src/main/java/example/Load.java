package example;

import jakarta.annotation.PreDestroy;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.boot.context.event.ApplicationReadyEvent;
import org.springframework.context.event.EventListener;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestTemplate;

/** Calls the orders service 50 times a second, and counts what fails. */
@RestController
class Load {
    private static final Logger LOG = LoggerFactory.getLogger(Load.class);

    private final RestTemplate rest;
    private final ScheduledExecutorService clock = Executors.newSingleThreadScheduledExecutor();
    // Unbounded, so that requests to a dead address do not slow the rest and hide failures.
    private final ExecutorService senders = Executors.newCachedThreadPool();
    private final AtomicLong sent = new AtomicLong();
    private final AtomicLong failed = new AtomicLong();

    Load(RestTemplate rest) {
        this.rest = rest;
    }

    @EventListener(ApplicationReadyEvent.class)
    void start() {
        // The first call subscribes to the service. Many first calls at once would time out.
        send();
        clock.scheduleAtFixedRate(() -> senders.execute(this::send), 0, 20, TimeUnit.MILLISECONDS);
    }

    @PreDestroy
    void stop() {
        clock.shutdown();
        senders.shutdown();
    }

    /** The requests that have failed, and all that have ended. */
    @GetMapping("/counts")
    String counts() {
        return failed + " " + sent + "\n";
    }

    private void send() {
        try {
            rest.getForObject("http://orders/orders", String.class);
        } catch (RuntimeException failure) {
            failed.incrementAndGet();
            LOG.warn("Request failed: {}", failure.getMessage());
        }
        sent.incrementAndGet();
    }
}
