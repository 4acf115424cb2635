/* An ALSA plugin that behaves like a USB sound card. mock_card.py builds it, and says how to use it.
 *
 * It has no thread. The card's position is worked out from the time, so it runs on while its user is held up.
 */
#define _GNU_SOURCE
#include <alsa/asoundlib.h>
#include <alsa/pcm_external.h>
#include <math.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#define MAX_CHANNELS 64
#define FULL_SCALE 8388608.0 /* of 24-bit converters */

/* The same layout as in mock_card.py. Each pair is playback, then capture. */
typedef struct {
    double epoch, speed;
    int64_t rates[2], channels[2], max_periods, tape_frames, cable_delay;
    int64_t rate, is_unplugged, unplugs;
    int64_t is_set_up[2], period, buffer;
    int64_t forced_xruns[2], xruns[2], starts[2];
    float cable[MAX_CHANNELS][MAX_CHANNELS]; /* by input, then output */
    float tapes[];                           /* a row for each output, then one for each input */
} Card;

typedef struct {
    snd_pcm_ioplug_t io;
    Card *card;
    size_t size;
    int file, is_running;
    int64_t start, unplugs, forced_xruns; /* `start` is the card's frame at the stream's first */
    int32_t *early;                       /* what was written before the start */
} Stream;

static float *tape(Card *card, int side, int channel) {
    return card->tapes + (side * card->channels[0] + channel) * card->tape_frames;
}

static int64_t present(Card *card) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec + now.tv_nsec / 1e9 - card->epoch) * card->speed * card->rate;
}

/* USB moves audio once a millisecond. */
static int64_t packet(Card *card) { return card->rate / 1000; }

static int64_t position(Stream *stream) {
    int64_t frames = present(stream->card) / packet(stream->card) * packet(stream->card) - stream->start;
    return frames > 0 ? frames : 0;
}

static int is_gone(Stream *stream) {
    if (stream->unplugs == stream->card->unplugs)
        return 0;
    snd_pcm_ioplug_set_state(&stream->io, SND_PCM_STATE_DISCONNECTED);
    return 1;
}

static int stop(snd_pcm_ioplug_t *io) {
    Stream *stream = io->private_data;
    Card *card = stream->card;
    if (stream->is_running && io->stream == SND_PCM_STREAM_PLAYBACK) { /* what is queued never sounds */
        int64_t end = stream->start + io->appl_ptr;
        for (int64_t frame = present(card); frame < end && frame < card->tape_frames; frame++)
            for (unsigned channel = 0; channel < io->channels; channel++)
                if (tape(card, 0, channel)[frame])
                    tape(card, 0, channel)[frame] = 0;
    }
    stream->is_running = 0;
    return 0;
}

static int has_xrun(Stream *stream) {
    snd_pcm_ioplug_t *io = &stream->io;
    Card *card = stream->card;
    int64_t limit = io->appl_ptr + (io->stream == SND_PCM_STREAM_CAPTURE ? io->buffer_size : 0);
    int is_forced = stream->forced_xruns != card->forced_xruns[io->stream];
    if (stream->is_running && (is_forced || present(card) - stream->start > limit)) {
        stop(io);
        card->xruns[io->stream]++;
        snd_pcm_ioplug_set_state(io, SND_PCM_STATE_XRUN);
    }
    return io->state == SND_PCM_STATE_XRUN;
}

static snd_pcm_sframes_t pointer(snd_pcm_ioplug_t *io) {
    Stream *stream = io->private_data;
    if (is_gone(stream))
        return io->hw_ptr;
    int64_t frames = position(stream);
    return has_xrun(stream) ? -EPIPE : stream->is_running ? frames : (int64_t)io->hw_ptr;
}

static void play(Stream *stream, const int32_t *samples, int64_t first, int64_t count) {
    for (int64_t frame = first; frame < first + count && frame < stream->card->tape_frames; frame++)
        for (unsigned channel = 0; channel < stream->io.channels; channel++) {
            float level = rint(*samples++ / 256.0) / FULL_SCALE;
            if (level) /* so that silence takes no memory */
                tape(stream->card, 0, channel)[frame] = level;
        }
}

static void record(Card *card, int32_t *samples, int64_t first, int64_t count) {
    int64_t inputs = card->channels[1], kept = card->tape_frames - first;
    memset(samples, 0, count * inputs * sizeof *samples);
    for (int input = 0; input < inputs; input++)
        for (int64_t index = 0; index < count && index < kept; index++) {
            int64_t sent = first + index - card->cable_delay;
            double level = tape(card, 1, input)[first + index];
            for (int output = 0; card->cable_delay && sent >= 0 && output < card->channels[0]; output++)
                if (card->cable[input][output])
                    level += card->cable[input][output] * tape(card, 0, output)[sent];
            level = rint(level * FULL_SCALE);
            level = level < -FULL_SCALE ? -FULL_SCALE : level < FULL_SCALE ? level : FULL_SCALE - 1;
            samples[index * inputs + input] = level * 256;
        }
}

static snd_pcm_sframes_t transfer(
    snd_pcm_ioplug_t *io, const snd_pcm_channel_area_t *areas, snd_pcm_uframes_t offset, snd_pcm_uframes_t count
) {
    Stream *stream = io->private_data;
    int32_t *samples = (int32_t *)areas->addr + offset * io->channels;
    if (is_gone(stream))
        return -ENODEV;
    if (io->stream == SND_PCM_STREAM_CAPTURE)
        record(stream->card, samples, stream->start + io->appl_ptr, count);
    else if (has_xrun(stream))
        return count; /* as with hardware, the next look at the position tells */
    else if (stream->is_running)
        play(stream, samples, stream->start + io->appl_ptr, count);
    else
        memcpy(stream->early + io->appl_ptr * io->channels, samples, count * io->channels * sizeof *samples);
    return count;
}

static int start(snd_pcm_ioplug_t *io) {
    Stream *stream = io->private_data;
    Card *card = stream->card;
    if (is_gone(stream))
        return -ENODEV;
    stream->start = (present(card) / packet(card) + 1) * packet(card);
    stream->forced_xruns = card->forced_xruns[io->stream];
    stream->is_running = 1;
    card->starts[io->stream]++;
    if (io->stream == SND_PCM_STREAM_PLAYBACK)
        play(stream, stream->early, stream->start, io->appl_ptr);
    return 0;
}

static int prepare(snd_pcm_ioplug_t *io) { return is_gone(io->private_data) ? -ENODEV : stop(io); }

/* Each direction has one user, who holds a lock on one byte of the file. */
static int lock(int file, int command, int side) {
    struct flock byte = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = side, .l_len = 1};
    return fcntl(file, command, &byte) ? -1 : byte.l_type;
}

static int hw_params(snd_pcm_ioplug_t *io, snd_pcm_hw_params_t *params) {
    Stream *stream = io->private_data;
    Card *card = stream->card;
    int is_shared = card->is_set_up[!io->stream] && lock(stream->file, F_OFD_GETLK, !io->stream) != F_UNLCK;
    if (is_shared && (card->rate != io->rate || card->period != io->period_size || card->buffer != io->buffer_size))
        return -EINVAL;
    card->rate = io->rate, card->period = io->period_size, card->buffer = io->buffer_size;
    card->is_set_up[io->stream] = 1;
    stream->early = realloc(stream->early, io->buffer_size * io->channels * sizeof *stream->early);
    return 0;
}

/* The card's frame at which a period can be read or written, or 0 if there is no need to wait. */
static int64_t ready_frame(Stream *stream) {
    snd_pcm_ioplug_t *io = &stream->io;
    int64_t frames = io->appl_ptr + io->period_size - (io->stream == SND_PCM_STREAM_PLAYBACK ? io->buffer_size : 0);
    if (is_gone(stream) || has_xrun(stream) || frames <= (stream->is_running ? position(stream) : 0))
        return 0;
    if (!stream->is_running)
        return present(stream->card) + io->period_size;
    return (stream->start + frames + packet(stream->card) - 1) / packet(stream->card) * packet(stream->card);
}

static void set_timer(Stream *stream) {
    Card *card = stream->card;
    double due = card->epoch + (ready_frame(stream) + 0.01) / (card->speed * card->rate);
    struct itimerspec timer = {.it_value = {due, (due - (int64_t)due) * 1e9}};
    timerfd_settime(stream->io.poll_fd, TFD_TIMER_ABSTIME, &timer, NULL);
}

static int poll_descriptors(snd_pcm_ioplug_t *io, struct pollfd *descriptors, unsigned space) {
    set_timer(io->private_data);
    *descriptors = (struct pollfd){.fd = io->poll_fd, .events = POLLIN};
    return 1;
}

static int poll_revents(snd_pcm_ioplug_t *io, struct pollfd *descriptors, unsigned count, unsigned short *events) {
    Stream *stream = io->private_data;
    *events = ready_frame(stream) ? 0 : io->stream == SND_PCM_STREAM_PLAYBACK ? POLLOUT : POLLIN;
    if (io->state == SND_PCM_STATE_XRUN || io->state == SND_PCM_STATE_DISCONNECTED)
        *events |= POLLERR;
    if (!*events)
        set_timer(stream);
    return 0;
}

static int release(Stream *stream, int error) {
    munmap(stream->card, stream->size);
    close(stream->file);
    close(stream->io.poll_fd);
    free(stream->early);
    free(stream);
    return error;
}

static int close_stream(snd_pcm_ioplug_t *io) {
    Stream *stream = io->private_data;
    stream->card->is_set_up[io->stream] = 0;
    return release(stream, 0);
}

static const snd_pcm_ioplug_callback_t callbacks = {
    .start = start, .stop = stop, .pointer = pointer, .transfer = transfer, .close = close_stream,
    .hw_params = hw_params, .prepare = prepare, .poll_descriptors = poll_descriptors, .poll_revents = poll_revents,
};

static void offer_formats(snd_pcm_ioplug_t *io, Card *card) {
    unsigned access[] = {SND_PCM_ACCESS_MMAP_INTERLEAVED, SND_PCM_ACCESS_RW_INTERLEAVED};
    unsigned format = SND_PCM_FORMAT_S32_LE, rates[] = {card->rates[0], card->rates[1]};
    unsigned channels = card->channels[io->stream], frame_bytes = 4 * channels;
    snd_pcm_ioplug_set_param_list(io, SND_PCM_IOPLUG_HW_ACCESS, 2, access);
    snd_pcm_ioplug_set_param_list(io, SND_PCM_IOPLUG_HW_FORMAT, 1, &format);
    snd_pcm_ioplug_set_param_list(io, SND_PCM_IOPLUG_HW_RATE, rates[0] == rates[1] ? 1 : 2, rates);
    snd_pcm_ioplug_set_param_list(io, SND_PCM_IOPLUG_HW_CHANNELS, 1, &channels);
    snd_pcm_ioplug_set_param_minmax(io, SND_PCM_IOPLUG_HW_PERIOD_BYTES, 32 * frame_bytes, 16384 * frame_bytes);
    snd_pcm_ioplug_set_param_minmax(io, SND_PCM_IOPLUG_HW_BUFFER_BYTES, 64 * frame_bytes, 88200 * frame_bytes);
    snd_pcm_ioplug_set_param_minmax(io, SND_PCM_IOPLUG_HW_PERIODS, 2, card->max_periods);
}

SND_PCM_PLUGIN_DEFINE_FUNC(mock_card) {
    snd_config_t *node;
    const char *path;
    struct stat facts;
    if (snd_config_search(conf, "file", &node) || snd_config_get_string(node, &path) || stat(path, &facts))
        return -ENOENT;
    Stream *own = calloc(1, sizeof *own);
    own->file = open(path, O_RDWR | O_CLOEXEC), own->size = facts.st_size;
    own->io = (snd_pcm_ioplug_t){
        .version = SND_PCM_IOPLUG_VERSION, .name = "mock card", .callback = &callbacks, .private_data = own,
        .flags = SND_PCM_IOPLUG_FLAG_BOUNDARY_WA, .poll_events = POLLIN,
        .poll_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
    };
    Card *card = own->card = mmap(NULL, own->size, PROT_READ | PROT_WRITE, MAP_SHARED, own->file, 0);
    if (card == MAP_FAILED || card->is_unplugged || !card->channels[stream])
        return release(own, -ENODEV);
    if (lock(own->file, F_OFD_SETLK, stream) < 0)
        return release(own, -EBUSY);
    madvise(card, own->size, MADV_RANDOM); /* reading ahead would hold up the stream */
    own->unplugs = card->unplugs, card->is_set_up[stream] = 0;
    int error = snd_pcm_ioplug_create(&own->io, name, stream, mode);
    if (error < 0)
        return release(own, error);
    offer_formats(&own->io, card);
    *pcmp = own->io.pcm;
    return 0;
}
SND_PCM_PLUGIN_SYMBOL(mock_card);
