package example;

import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.openfeign.EnableFeignClients;
import org.springframework.cloud.openfeign.FeignClient;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

/** A stock Feign caller. GET /call?service=S&times=N makes N calls, and prints the outcome of each on one line. */
@SpringBootApplication
@EnableFeignClients
@RestController
public class FeignCaller {
    private static final String NEEDS_ENCODING = "a b&c";

    interface Echo {
        @GetMapping("/cgi-bin/echo")
        String echo(@RequestParam("q") String text);
    }

    @FeignClient("bracketed")
    interface Bracketed extends Echo {}

    @FeignClient("bare")
    interface Bare extends Echo {}

    private final Echo bracketed;
    private final Echo bare;

    FeignCaller(Bracketed bracketed, Bare bare) {
        this.bracketed = bracketed;
        this.bare = bare;
    }

    public static void main(String[] arguments) {
        SpringApplication.run(FeignCaller.class, arguments);
    }

    @GetMapping("/call")
    String call(@RequestParam String service, @RequestParam int times) {
        var echo = service.equals("bare") ? bare : bracketed;
        return Stream.generate(() -> attempt(echo)).limit(times).collect(Collectors.joining("\n", "", "\n"));
    }

    private static String attempt(Echo echo) {
        try {
            return echo.echo(NEEDS_ENCODING).strip();
        } catch (RuntimeException failure) {
            return "failed: " + failure.toString().replace('\n', ' ');
        }
    }
}
