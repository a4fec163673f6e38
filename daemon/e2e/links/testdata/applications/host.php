<?php
require 'Illuminate/autoload.php';
require 'ExportController.php';
require 'ExportJob.php';

use App\Models\ExportJob;
use Illuminate\Http\Request;

$app = new Illuminate\Foundation\Application(__DIR__);
$app->instance('config', new Illuminate\Config\Repository([
    'database' => ['default' => 'pgsql', 'connections' => ['pgsql' => ['driver' => 'pgsql', 'url' => getenv('DATABASE_URL')]]],
    'view' => ['paths' => []],
]));
Illuminate\Support\Facades\Facade::setFacadeApplication($app);
$app->register(Illuminate\Database\DatabaseServiceProvider::class);
$app->register(Illuminate\Filesystem\FilesystemServiceProvider::class);
$app->register(Illuminate\View\ViewServiceProvider::class);
$app->boot();
$app['router']->post('/exports', App\Http\Controllers\ExportController::class);

$job = ExportJob::forceCreate([
    'report' => 'orders', 'tenant_id' => '42', 'requested_by' => '7', 'columns' => '{id,total}', 'filters' => ['status' => 'new'],
]);
$listed = ExportJob::where(['tenant_id' => '42', 'requested_by' => '7'])->latest()->first();
if ([$listed->id, strlen($job->id), $listed->format, $listed->columns] !== [$job->id, 36, 'csv', '{id,total}']) {
    throw new Exception($listed->toJson());
}

foreach (array_slice($argv, 1) as $form) {
    parse_str($form, $fields);
    $request = Request::create('/exports', 'POST', $fields)->setUserResolver(fn () => (object) ['id' => 7, 'tenant_id' => 42]);
    $app->instance('request', $request);
    $response = $app['router']->dispatch($request);
    echo json_encode([
        'status' => $response->getStatusCode(), 'type' => $response->headers->get('Content-Type'),
        'text' => $response->headers->get('Location') ?? $response->getContent(),
    ]), "\n";
}
