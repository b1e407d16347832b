# The tests know these lines by their numbers.
import _thread


def checksum(count):
    return sum(sorted(range(count), key=weight))


def weight(number):
    return number * number % 7


def wait_for_work(lock):
    lock.acquire()


def main():
    lock = _thread.allocate_lock()
    lock.acquire()
    _thread.start_new_thread(wait_for_work, (lock,))
    print("ready", flush=True)
    while True:
        checksum(20000), open("/etc/passwd", "rb").close()


main()
