public class Hot {
    static volatile long result;

    static long fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    public static void main(String[] words) throws InterruptedException {
        for (int round = 0; ; round++) {
            result = fibonacci(22);
            if (round == 200) {
                System.out.println("ready");
            }
        }
    }
}
