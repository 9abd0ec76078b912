#include "daemon/access/users.h"

#include <endian.h>
#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/common.h"

/** reference: access Users of this host
 *
 * The daemon creates its sockets, its state and its recordings with its umask, but never gives any
 * rights to users outside its group.
 *
 * Loopback sockets and abstract sockets (`ipc://@name`) have no file, and therefore no permissions.
 * Unless such an endpoint has `allow-from=` or `allow-keys=`, the daemon asks the kernel which user
 * owns the other end. It does so also on endpoints that it connects itself. It admits:
 *
 * - root and its own user;
 * - any user who may use the control socket, going by the current modes and ACLs of that file and
 *   of the directories above it;
 * - if the control socket has no file, the daemon's group, provided that the umask lets the group
 *   write. The service's umask does.
 *
 * A user's groups are those in the user database, as `id USER` shows them. A group that only one
 * process was given, for example by `SupplementaryGroups=`, does not count. A peer that has been
 * admitted stays connected even if its rights change.
 *
 * A tunnel or a proxy counts as the user who runs it, so one that runs as root lets everyone in.
 * The owner of a TCP socket is looked up through the kernel's `sock_diag`. Where that is missing,
 * the daemon reads `/proc/net/tcp`, which takes some milliseconds for each connection.
 */

#define MEMBERSHIP_NS FL_NS_PER_S

enum {
    MAX_GROUPS = 4096,
    MAX_ACL_ENTRIES = 512,
};

void fl_users_init(struct fl_users *users, const char *control)
{
    const mode_t mask = umask(0777);
    umask(mask);
    *users = (struct fl_users){control, 0777 & ~mask, PTHREAD_MUTEX_INITIALIZER};
}

void fl_users_destroy(struct fl_users *users)
{
    pthread_mutex_destroy(&users->lock);
}

/* A TCP socket tells its user, and not the groups of its process. */
static bool is_listed_in(uid_t user, gid_t group)
{
    char strings[4096];
    struct passwd entry, *found = NULL;
    gid_t groups[MAX_GROUPS];
    int count = MAX_GROUPS;
    if (getpwuid_r(user, &entry, strings, sizeof strings, &found) != 0 || !found)
        return false;
    getgrouplist(entry.pw_name, entry.pw_gid, groups, &count);
    for (int i = 0; i < FL_MIN(count, MAX_GROUPS); i++)
        if (groups[i] == group)
            return true;
    return false;
}

static bool is_member(struct fl_users *users, uid_t user, gid_t group)
{
    struct fl_membership *known =
        &users->memberships[(31 * user + group) % FL_COUNT(users->memberships)];
    pthread_mutex_lock(&users->lock);
    if (known->user != user || known->group != group || fl_now_ns() > known->until_ns) {
        const bool holds = is_listed_in(user, group);
        *known = (struct fl_membership){user, group, holds, fl_now_ns() + MEMBERSHIP_NS};
    }
    const bool holds = known->holds;
    pthread_mutex_unlock(&users->lock);
    return holds;
}

/* The rule of acl(5), for one who does not own the file. `wanted` is ACL_WRITE or ACL_EXECUTE. */
static bool acl_permits(struct fl_users *users, uid_t user, const struct stat *file,
                        const struct posix_acl_xattr_entry *entries, size_t count, unsigned wanted)
{
    const bool unmasked = file->st_mode >> 3 & wanted;
    bool in_a_group = false, granted = false;
    for (size_t i = 0; i < count; i++) {
        const unsigned tag = le16toh(entries[i].e_tag), id = le32toh(entries[i].e_id);
        const bool grants = unmasked && le16toh(entries[i].e_perm) & wanted;
        if (tag == ACL_USER && id == user)
            return grants;
        if ((tag == ACL_GROUP_OBJ || tag == ACL_GROUP) &&
            is_member(users, user, tag == ACL_GROUP ? id : file->st_gid)) {
            in_a_group = true;
            granted |= grants;
        }
    }
    return in_a_group ? granted : file->st_mode & wanted;
}

static bool mode_permits(struct fl_users *users, uid_t user, mode_t mode, gid_t group,
                         unsigned wanted)
{
    const bool to_group = mode >> 3 & wanted, to_others = mode & wanted;
    return to_group != to_others && is_member(users, user, group) ? to_group : to_others;
}

static bool file_permits(struct fl_users *users, uid_t user, const char *path, unsigned wanted)
{
    struct stat file;
    if (stat(path, &file) < 0)
        return false;
    if (file.st_uid == user)
        return file.st_mode >> 6 & wanted;

    struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[MAX_ACL_ENTRIES];
    } acl;
    /* Linux passes over an ACL whose mask is empty. */
    const ssize_t bytes =
        file.st_mode & S_IRWXG ? getxattr(path, "system.posix_acl_access", &acl, sizeof acl) : 0;
    if (bytes < 0 && errno == ERANGE)
        return false;
    if (bytes <= 0)
        return mode_permits(users, user, file.st_mode, file.st_gid, wanted);
    return acl_permits(users, user, &file, acl.entries,
                       (bytes - sizeof acl.header) / sizeof *acl.entries, wanted);
}

/* To connect, one must be able to write to the socket and to search each directory above it. */
static bool may_connect(struct fl_users *users, uid_t user, const char *socket)
{
    char path[PATH_MAX];
    bool may = realpath(socket, path) && file_permits(users, user, path, ACL_WRITE);
    for (char *slash; may && (slash = strrchr(path, '/'));) {
        *slash = '\0';
        may = file_permits(users, user, *path ? path : "/", ACL_EXECUTE);
    }
    return may;
}

static bool may_control(struct fl_users *users, uid_t user)
{
    if (user == 0 || user == geteuid())
        return true;
    const bool has_file = strncmp(users->control, "ipc://", 6) == 0 && users->control[6] != '@';
    return has_file ? may_connect(users, user, users->control + 6)
                    : mode_permits(users, user, users->mode, getegid(), ACL_WRITE);
}

int fl_users_check(struct fl_users *users, uid_t user, struct fl_error *why)
{
    if (user == FL_UNKNOWN_USER)
        return fl_fail(why, -EACCES, "its user cannot be told");
    if (!may_control(users, user))
        return fl_fail(why, -EACCES, "its user (uid %u) may not use the control socket", user);
    return 0;
}
